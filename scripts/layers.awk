# Usage: awk -f scripts/layers.awk docs/architecture.md FILE...
#
# Refuses each #include that the table of folders in the first file does not allow.

# Fills `out` with the folders that a cell of the table names.
function folders(cell, out,    parts, count, i) {
    split("", out)
    count = split(cell, parts, "`")
    for (i = 2; i <= count; i += 2)
        out[parts[i]] = 1
}

# The innermost folder of the table that holds `path`, or "".
function layer_of(path,    layer, found) {
    found = ""
    for (layer in layers)
        if (index(path, layer) == 1 && length(layer) > length(found))
            found = layer
    return found
}

function refuse(problem) {
    printf "%s:%d: %s; see %s\n", FILENAME, FNR, problem, ARGV[1]
    failed = 1
}

FILENAME == ARGV[1] {
    if ($0 !~ /^\| `[a-z\/]+\/`/)
        next
    split($0, cells, "|")
    folders(cells[2], row)
    folders(cells[4], also)
    for (layer in row) {
        allowed[layer, layer] = 1
        for (other in layers)
            if (other ~ /^(lib|os)\// || (other ~ /^daemon\// && layer ~ /^daemon\//))
                allowed[layer, other] = 1
        for (other in also)
            allowed[layer, other] = 1
    }
    for (layer in row)
        layers[layer] = 1
    next
}

FILENAME ~ /^(tests|bench)\// { next }

FNR == 1 {
    layer = layer_of(FILENAME)
    if (layer == "")
        refuse("this folder has no row in the table")
}

layer != "" && /^#include "/ {
    split($0, quoted, "\"")
    if (!((layer, layer_of(quoted[2])) in allowed))
        refuse(layer " may not include " quoted[2])
}

END { exit failed }
