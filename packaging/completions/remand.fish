# Completion of remand for fish. The build fills in the table at the end.

# Whether the line so far is of this command or, given none, has no command yet.
function __remand_is
    set -l words (commandline -opc)
    set -l name "$words[2]"
    contains -- "$words[2] $words[3]" $__remand_commands; and set name "$words[2] $words[3]"
    test "$name" = "$argv[1]"
end

# Prints the candidates for each kind. A word that is no kind is its own candidate.
function __remand_offer
    set -l current (commandline -ct | string replace -r -- '^--[^=]*=' '')
    for kind in $argv
        switch $kind
            case @file
                # What fish offers for a command that it does not know.
                complete -C "__remand_no_such_command $current"
            case @folder
                __fish_complete_directories $current
            case @command
                __fish_complete_command
            case @variable
                set --names --export
            case @id
                remand ls 2>/dev/null | sed '1d; s/ .*//'
            case @key
                remand ls 2>/dev/null | sed -n 's|.*  key \([[:alnum:]_./-]*[[:alnum:]]\)$|\1|p'
            case @request
                remand approvals 2>/dev/null | sed '1d; s/ .*//'
            case '*'
                printf '%s\n' $kind
        end
    end
end

# The further arguments are the options that take a value.
function __remand_operand --argument-names name first later ends_in_command
    set -l words (commandline -opc)
    set -e words[1..(count remand (string split ' ' -- $name))]
    set -l offers $first
    while set -q words[1]
        if test "$words[1]" = -- -a $ends_in_command = 1
            set offers @command
            set -q words[2]; and set offers @file
            break
        else if contains -- $words[1] $argv[5..]
            set -e words[1]
        else if not string match -q -- '-?*' $words[1]
            set offers $later
        end
        set -e words[1]
    end
    __remand_offer (string split -n ' ' -- $offers)
end

set -g __remand_commands
complete -c remand -f -l help -d 'Show the options and an example'
complete -c remand -f
complete -c remand -n __remand_is -l version -d 'Print the version'
@FISH_TABLE@
