// The twin of double.cu. Its arrays fill whole workgroups.
@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    out[id.x] = 2.0 * x[id.x];
}
