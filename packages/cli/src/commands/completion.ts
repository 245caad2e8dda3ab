import { Argument, Command } from 'commander';
import { candidatesFor } from '../completion.ts';
import { withExamples } from '../help.ts';
import { print } from '../output.ts';

// Each script passes the command line up to the cursor to `podtender completion --line`, which prints the candidates.
const SCRIPTS = {
  bash: `_podtender() {
  local IFS=$'\\n' line="\${COMP_LINE:0:COMP_POINT}"
  COMPREPLY=($(podtender completion --line="$line" 2>/dev/null))
  # Bash starts a new word after = and :, and replaces only that.
  local word="\${line##*[[:space:]]}"
  local kept="\${word%"\${word##*[=:]}"}"
  COMPREPLY=("\${COMPREPLY[@]#"$kept"}")
  [[ \${COMPREPLY[0]} != */ ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _podtender podtender`,
  zsh: `#compdef podtender
_podtender() {
  local -a found
  found=(\${(f)"$(podtender completion --line="\${words[1,CURRENT]}" 2>/dev/null)"})
  (( $#found )) || { _files; return }
  compadd -S '' -- \${(M)found:#*/}
  compadd -- \${found:#*/}
}
if [[ $funcstack[1] == _podtender ]]; then _podtender; else compdef _podtender podtender; fi`,
  fish: `complete -c podtender -f -a '(podtender completion --line=(commandline -cp) 2>/dev/null)'
complete -c podtender -l kubeconfig -l sidecar-rules-file -l dir -r -F`,
};
type Shell = keyof typeof SCRIPTS;

export function completionCommand(): Command {
  const command = new Command('completion')
    .addArgument(new Argument('[shell]').choices(Object.keys(SCRIPTS)))
    .option('--line <text>', 'print the words that could end this command line, as the scripts ask');
  withExamples(
    command,
    'completion bash >~/.local/share/bash-completion/completions/podtender',
    'completion zsh >"${fpath[1]}/_podtender"',
    'completion fish >~/.config/fish/completions/podtender.fish',
  );
  return command.action(async (shell: Shell | undefined, { line }: { line?: string }) => {
    if (line !== undefined) for (const word of await candidatesFor(command.parent ?? command, line)) print(word);
    else if (shell) print(SCRIPTS[shell]);
    else command.error(`error: name a shell: ${Object.keys(SCRIPTS).join(', ')}`);
  });
}
