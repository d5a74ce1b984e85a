# What the scripts share. Source it; it runs nothing.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${NETTRACED_CACHE:-$HOME/.cache/nettraced}
build=$(realpath -m "${NETTRACED_BUILD:-$root/build}")

# The distribution's Python, which sees the distribution's modules whatever is first on PATH.
python=/usr/bin/python3

# This version of dotnet-trace carries TraceEvent 3.1.23, which tests/dotnet/Reader also uses.
dotnet_trace_version=10.0.750501
dotnet_trace_store=$cache/tools/.store/dotnet-trace/$dotnet_trace_version

export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false
export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Prints the comment that opens the running script, and exits with the given status.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 ? 2 : 1))
    exit "$1"
}

# Prints the path of a dotnet that has SDK 8 or later: the machine's, else the one in the cache.
find_dotnet() {
    local candidate
    for candidate in "$(command -v dotnet)" "$cache/dotnet-sdk/lib/dotnet/dotnet"; do
        if [[ -x $candidate && $'\n'$("$candidate" --list-sdks) =~ $'\n'([89]|[1-9][0-9])\. ]]; then
            realpath "$candidate"
            return
        fi
    done
    return 1
}
