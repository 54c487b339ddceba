# shellcheck shell=bash
# Completion of remand for bash. The build fills in the table.

# Sets what a command takes. Fails for an unknown one.
_remand_describe() {
  case $1 in
@BASH_TABLE@
    *) return 1 ;;
  esac
}

# Prints the candidates for each kind in a list. A word that is no kind is its own candidate.
_remand_offer() {
  local kind kinds
  read -ra kinds <<<"$1"
  for kind in "${kinds[@]}"; do
    case $kind in
      @file) compgen -f -- "$current" ;;
      @folder) compgen -d -- "$current" ;;
      @command) compgen -c -- "$current" ;;
      @variable) compgen -e -- "$current" ;;
      @id) remand ls 2>/dev/null | sed '1d; s/ .*//' ;;
      @key) remand ls 2>/dev/null | sed -n 's|.*  key \([[:alnum:]_./-]*[[:alnum:]]\)$|\1|p' ;;
      @request) remand approvals 2>/dev/null | sed '1d; s/ .*//' ;;
      *) printf '%s\n' "$kind" ;;
    esac
  done
}

_remand() {
  local current=$2 first='' later='' flags='' ends_in_command='' at=1 word offers
  local -A valued=()
  COMPREPLY=()
  if ((COMP_CWORD > 2)) && _remand_describe "${COMP_WORDS[1]} ${COMP_WORDS[2]}"; then
    at=3
  elif ((COMP_CWORD > 1)); then
    _remand_describe "${COMP_WORDS[1]}" || return 0
    at=2
  else
    _remand_describe ''
  fi

  # Bash makes words of their own of "=", ":" and "@", so --env=K=V arrives as five.
  local operand=$first option='' is_joined=''
  for (( ; at < COMP_CWORD; ++at)); do
    word=${COMP_WORDS[at]}
    if [[ $word = [=:@] ]]; then
      is_joined=1
    elif [[ $option$is_joined ]]; then
      option='' is_joined=''
    elif [[ $word = -- && $ends_in_command ]]; then
      operand=@file flags='' valued=()
      ((at + 1 < COMP_CWORD)) || operand=@command
      break
    elif [[ $word = -?* ]]; then
      [[ ! ${valued[$word]+is_set} ]] || option=$word
    else
      operand=$later
    fi
  done

  if [[ $option ]]; then
    offers=${valued[$option]}
  elif [[ $is_joined ]]; then
    offers=''
  elif [[ $current = -* ]]; then
    offers="$flags ${!valued[*]} --help"
  else
    offers=$operand
  fi
  [[ $offers != *@f* ]] || compopt -o filenames 2>/dev/null
  while IFS= read -r word; do
    # The shell has matched files by itself, through any quotes and backslashes.
    [[ $word != "$current"* && ($current != *[\\\"\'~]* || $offers != *@f* || ! -e $word) ]] || COMPREPLY+=("$word")
  done < <(_remand_offer "$offers")
}

complete -F _remand remand
