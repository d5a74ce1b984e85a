# Completion for nettrace and nettraced. Commands, options, views and formats come from --help.
# shellcheck shell=bash

_nettrace_profiles='default cpu sampling allocations waits jit counters event-counters meters logs
    app-logs http requests routes sql trace-ids dotnet-common dotnet-sampled-thread-time gc-verbose
    gc-collect'

# Offers those of the words on stdin that fit. Some are processes' names, which anyone can choose:
# "compgen -W" would expand them, and so would the shell later if they were not quoted.
_nettrace_offer() {
    local word
    while IFS= read -r word; do
        printf -v word %q "$word"
        [[ $word != "$current"* ]] || COMPREPLY+=("${before-}$word")
    done
}

# Prints the first word of each row under a heading of $help.
_nettrace_rows() {
    sed -n "/^$1/,/^\$/s/^  \([a-z][^ ]*\) .*/\1/p" <<<"$help"
}

_nettrace_options() {
    sed -n 's/^  \(-.*\)/\1/p' <<<"$help" | sed 's/  .*//' | grep -o -- '--[a-z-]*'
    echo --help
}

# Prints what stands for an option's value in $help, such as FILE.
_nettrace_value_of() {
    [[ $1 =~ ^--?[a-z-]+$ ]] || return 0
    sed -nE "s/^  (-., )?$1(, --[a-z-]+)? ([^ ]+).*/\3/p" <<<"$help"
}

# Prints the pid or the name of each process that the daemon sees.
_nettrace_processes() {
    "$program" "${control[@]}" ps --json 2>/dev/null |
        grep -oE '"pid": ?[0-9]+, ?"name": ?"[^"\\]*"' |
        sed -E 's/^"pid": ?([0-9]+), ?"name": ?"(.*)"$/'"$1/"
}

_nettrace_files() {
    compopt -o default 2>/dev/null || true
}

# Takes an option and what stands for its value.
_nettrace_value() {
    local before=''
    case $1:$2 in
    --profile:*)
        [[ $current != *,* ]] || before=${current%,*}, current=${current##*,}
        _nettrace_offer < <(tr -s ' ' '\n' <<<"$_nettrace_profiles")
        ;;
    --label:*)
        compopt -o nospace 2>/dev/null || true
        _nettrace_offer < <(printf '%s=\n' service assembly unit container container_name image pod \
            namespace workload user runtime version)
        ;;
    *:FORMAT) _nettrace_offer < <(_nettrace_rows Formats:) ;;
    *:WEIGHT) _nettrace_offer < <(printf '%s\n' cpu thread-time allocations contention exceptions) ;;
    *:*'|'*) _nettrace_offer <<<"${2//|/$'\n'}" ;;
    *:PID | *:PIDS) _nettrace_offer < <(_nettrace_processes '\1') ;;
    -n:NAME | --name:* | --service:*) _nettrace_offer < <(_nettrace_processes '\2') ;;
    *:FILE | *:OUT | *:DIR | *:SOCKET) _nettrace_files ;;
    esac
}

# Completes an option or its value, and fails if the word is neither.
_nettrace_option() {
    local value
    # Bash splits --option=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    value=$(_nettrace_value_of "$previous")
    if [[ $value ]]; then
        _nettrace_value "$previous" "$value"
    elif [[ $current == -* ]]; then
        _nettrace_offer < <(_nettrace_options)
    else
        return 1
    fi
}

_nettrace_operand() {
    case ${help%%$'\n'*} in
    *'PID|NAME'*) _nettrace_offer < <(_nettrace_processes '\1\n\2') ;;
    *'[PID]'*) _nettrace_offer < <(_nettrace_processes '\1') ;;
    *" $previous VIEW"*) _nettrace_offer < <(_nettrace_rows Views:) ;;
    *PATH* | *FILE*) _nettrace_files ;;
    esac
}

_nettrace() {
    local program=$1 current=$2 previous=$3 help control=() at=1
    COMPREPLY=()
    if [[ ${COMP_WORDS[1]} == --control ]]; then
        [[ ${COMP_WORDS[2]-} == = ]] && at=4 || at=3
        control=(--control "${COMP_WORDS[at - 1]-}")
    fi
    if ((COMP_CWORD > at)); then
        help=$("$program" "${COMP_WORDS[at]}" --help 2>/dev/null)
        _nettrace_option || _nettrace_operand
    elif ((COMP_CWORD < at && COMP_CWORD > 1)); then
        _nettrace_files
    elif [[ $current == -* ]]; then
        _nettrace_offer < <(printf '%s\n' --control --help --version)
    else
        _nettrace_offer < <("$program" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')
    fi
}

_nettraced() {
    local program=nettrace current=$2 previous=$3 help control=()
    COMPREPLY=()
    help=$("$1" --help 2>/dev/null)
    _nettrace_option || true
}

complete -F _nettrace nettrace
complete -F _nettraced nettraced
