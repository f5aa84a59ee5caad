package cli

const bashCompletion = `# bash completion for agentrun
_agentrun() {
	local line=${COMP_LINE:0:COMP_POINT} words=() rest word kind i
	# bash splits words at = and : too. Join what had no space between.
	for ((i = 0; i <= COMP_CWORD; i++)); do
		rest=${line#"${line%%[![:space:]]*}"}
		word=${rest:0:${#COMP_WORDS[i]}}
		if ((i == 0)) || [[ $rest != "$line" ]]; then
			words+=("$word")
		else
			words[${#words[@]}-1]+=$word
		fi
		line=${rest:${#word}}
	done
	local kept=${words[${#words[@]}-1]%"$2"}
	COMPREPLY=()
	{
		read -r kind
		while read -r word rest; do COMPREPLY+=("${word#"$kept"}"); done
	} <<<"$("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)"
	case $kind in
	words) compopt +o default 2>/dev/null ;;
	programs) while read -r word; do COMPREPLY+=("$word"); done < <(compgen -c -- "$2") ;;
	esac
}
complete -o default -F _agentrun agentrun
`

const zshCompletion = `#compdef agentrun
_agentrun() {
	local -a lines
	lines=("${(@f)$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
	case $lines[1] in
	words)
		lines=("${(@)lines[2,-1]/$'\t'/:}")
		_describe agentrun lines
		;;
	programs) _command_names -e ;;
	*)
		compset -P 1 '--*='
		_files
		;;
	esac
}
if [[ $funcstack[1] == _agentrun ]]; then
	_agentrun "$@"
else
	compdef _agentrun agentrun
fi
`

const fishCompletion = `# fish completion for agentrun
function __agentrun_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    set -l lines ($program __complete $words "$word" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lines[2..]
        case programs
            complete -C "$word"
        case '*'
            # fish offers files to a command that it does not know.
            complete -C "__agentrun_files $word"
    end
end
complete -c agentrun -f -a '(__agentrun_complete)'
`
