// The steps of in_wgsl.py. In each, an element finds its own place by a binary search, so none waits for another.
struct Step { entries: u32, batch: u32, width: u32 }

@group(0) @binding(0) var<storage, read> map_keys: array<u32>;
@group(0) @binding(1) var<storage, read> map_values: array<u32>;
@group(0) @binding(2) var<storage, read> keys: array<u32>;
@group(0) @binding(3) var<storage, read> values: array<u32>;
@group(0) @binding(4) var<storage, read> counts: array<u32>;
@group(0) @binding(5) var<storage, read_write> new_keys: array<u32>;
@group(0) @binding(6) var<storage, read_write> new_values: array<u32>;
@group(0) @binding(7) var<storage, read_write> new_counts: array<u32>;
@group(0) @binding(8) var<uniform> step: Step;

const WIDTH = 256u;

// The first place in keys[start, end) whose key is above this one, or with `or_equal` not below it.
fn in_batch(start: u32, end: u32, key: u32, or_equal: bool) -> u32 {
    var low = start;
    for (var high = end; low < high;) {
        let middle = (low + high) / 2;
        if (keys[middle] > key || (or_equal && keys[middle] == key)) { high = middle; } else { low = middle + 1; }
    }
    return low;
}

// How many entries of the map are below this key.
fn in_map(key: u32) -> u32 {
    var low = 0u;
    for (var high = step.entries; low < high;) {
        let middle = (low + high) / 2;
        if (map_keys[middle] >= key) { high = middle; } else { low = middle + 1; }
    }
    return low;
}

fn fresh_before(place: u32) -> u32 {
    if (place == 0) { return 0; }
    return counts[place - 1];
}

// Joins sorted runs of `width` in pairs. Equal keys keep their order, so the last write stays last.
@compute @workgroup_size(WIDTH)
fn join_runs(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= step.batch) { return; }
    let own = id.x / step.width * step.width;
    let other = min((id.x / step.width ^ 1) * step.width, step.batch);
    let passed = in_batch(other, min(other + step.width, step.batch), keys[id.x], own < other) - other;
    let place = min(own, other) + id.x - own + passed;
    new_keys[place] = keys[id.x];
    new_values[place] = values[id.x];
}

// A pair is fresh if it is the last with its key, and the map lacks that key.
@compute @workgroup_size(WIDTH)
fn mark_fresh(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= step.batch) { return; }
    let place = in_map(keys[id.x]);
    let is_last = id.x + 1 == step.batch || keys[id.x + 1] != keys[id.x];
    new_counts[id.x] = u32(is_last && (place == step.entries || map_keys[place] != keys[id.x]));
}

// One doubling of a running sum.
@compute @workgroup_size(WIDTH)
fn add_up(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= step.batch) { return; }
    new_counts[id.x] = counts[id.x] + fresh_before(max(id.x + 1, step.width) - step.width);
}

// The map may have more entries than a grid has invocations, so each takes several.
@compute @workgroup_size(WIDTH)
fn merge(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var entry = id.x; entry < step.entries; entry += groups.x * WIDTH) {
        let key = map_keys[entry];
        let after = in_batch(0, step.batch, key, false);
        var value = map_values[entry];
        if (after > 0 && keys[after - 1] == key) { value = values[after - 1]; }
        new_keys[entry + fresh_before(after)] = key;
        new_values[entry + fresh_before(after)] = value;
    }
    for (var pair = id.x; pair < step.batch; pair += groups.x * WIDTH) {
        if (counts[pair] == fresh_before(pair)) { continue; }
        let place = in_map(keys[pair]) + fresh_before(pair);
        new_keys[place] = keys[pair];
        new_values[place] = values[pair];
    }
}
