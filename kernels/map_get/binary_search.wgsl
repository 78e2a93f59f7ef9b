// A binary search for each key, in WGSL. It has no bytes, so an invocation answers four keys and writes their flags
// as one word.
struct Sizes { entries: u32, batch: u32 }

@group(0) @binding(0) var<storage, read> map_keys: array<u32>;
@group(0) @binding(1) var<storage, read> map_values: array<u32>;
@group(0) @binding(2) var<storage, read> keys: array<u32>;
@group(0) @binding(3) var<storage, read_write> values: array<u32>;
@group(0) @binding(4) var<storage, read_write> found: array<u32>;
@group(0) @binding(5) var<uniform> sizes: Sizes;

@compute @workgroup_size(256)
fn binary_search(@builtin(global_invocation_id) id: vec3u) {
    let first = 4 * id.x;
    if (first >= sizes.batch) { return; }
    var flags = found[id.x];  // the last word may reach past the end, and those bytes must stay
    for (var query = first; query < min(first + 4, sizes.batch); query++) {
        let key = keys[query];
        var last = 0u;  // ends at the last entry that is not above the key, or at 0
        for (var left = sizes.entries; left > 1; left -= left / 2) {
            last += select(0, left / 2, map_keys[last + left / 2] <= key);
        }
        let is_present = map_keys[last] == key;
        values[query] = select(0, map_values[last], is_present);
        flags = insertBits(flags, u32(is_present), 8 * (query - first), 8);
    }
    found[id.x] = flags;
}
