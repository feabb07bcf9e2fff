package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

const (
	manualPath   = "../../docs/commands.md"
	updateManual = "go test ./cmd/storectl -run TestManual -update"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md from the commands' help")

func commandTree(t *testing.T) *cobra.Command {
	return (&app{ctx: t.Context(), out: newOutput(t.Context(), io.Discard), stderr: io.Discard}).rootCommand()
}

// ourCommands lists those below parent in the order of help, without cobra's own.
func ourCommands(parent *cobra.Command) (list []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.Hidden && (parent.HasParent() || cmd.GroupID != "") {
			list = append(append(list, cmd), ourCommands(cmd)...)
		}
	}
	return list
}

func TestManualIsCurrent(t *testing.T) {
	want := manual(commandTree(t))
	if *update {
		require.NoError(t, os.WriteFile(manualPath, []byte(want), 0o644))
	}
	got, err := os.ReadFile(manualPath)
	require.NoError(t, err)
	require.True(t, want == strings.ReplaceAll(string(got), "\r\n", "\n"), "docs/commands.md is stale; run: %s", updateManual)
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	root := commandTree(t)
	for _, cmd := range append(ourCommands(root), root) {
		if len(parameters(cmd)) > 0 {
			require.Contains(t, cmd.Example, cmd.CommandPath()+" ", "%s has no example", cmd.CommandPath())
		}
		for _, example := range exampleCalls.FindAllStringSubmatch(strings.ReplaceAll(cmd.Example, "\\\n", " "), -1) {
			var words []string
			for _, word := range shellWords.FindAllString(example[1], -1) {
				words = append(words, strings.Trim(word, `'"`))
			}
			called, args, err := commandTree(t).Find(words)
			require.NoError(t, err, example[0])
			require.NoError(t, called.ParseFlags(args), example[0])
			require.NoError(t, cmp.Or(called.ValidateArgs(called.Flags().Args()), called.ValidateRequiredFlags()), example[0])
		}
	}
}

var (
	exampleCalls = regexp.MustCompile(`storectl ([^|<>#&\n]*)`)
	shellWords   = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

func manual(root *cobra.Command) string {
	var b strings.Builder
	fmt.Fprintf(&b, "<!-- Generated from the commands' help by: %s -->\n\n# storectl\n\n%s\n", updateManual, markdown(root.Long))
	writeExample(&b, root)
	b.WriteString("\nEvery command takes `--json`, and then prints one JSON object a line. `storectl --version` prints the release\n" +
		"and the format version. `storectl completion bash` (or `zsh`, `fish`, `powershell`) prints a script that\n" +
		"completes commands, flags, object names and checkpoints.\n\n| Group | Command | What it does |\n|---|---|---|\n")
	name := func(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "storectl ") }
	group := ""
	for _, cmd := range ourCommands(root) {
		heading := ""
		if cmd.GroupID != "" && cmd.GroupID != group {
			heading, group = cmd.GroupID, cmd.GroupID
		}
		fmt.Fprintf(&b, "| %s | [%s](#%s) | %s |\n", heading, name(cmd), strings.ReplaceAll(name(cmd), " ", "-"), cmd.Short)
	}
	for _, cmd := range ourCommands(root) {
		fmt.Fprintf(&b, "\n%s %s\n\n", strings.Repeat("#", len(strings.Fields(cmd.CommandPath()))), name(cmd))
		if len(parameters(cmd)) > 0 {
			fmt.Fprintf(&b, "`%s %s`\n\n", cmd.Parent().CommandPath(), cmd.Use)
		}
		fmt.Fprintln(&b, markdown(cmp.Or(cmd.Long, cmd.Short+".")))
		writeFlags(&b, cmd)
		writeExample(&b, cmd)
	}
	return b.String()
}

func writeFlags(w io.Writer, cmd *cobra.Command) {
	header := "\n| Flag | Meaning |\n|---|---|\n"
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || cmd.Root().PersistentFlags().Lookup(f.Name) != nil {
			return
		}
		value, meaning := pflag.UnquoteUsage(f)
		spelled := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			spelled = "-" + f.Shorthand + ", " + spelled
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			meaning += " (default: " + f.DefValue + ")"
		}
		pipes := strings.NewReplacer("|", `\|`)
		fmt.Fprintf(w, "%s| `%s` | %s |\n", header, pipes.Replace(spelled), pipes.Replace(markdown(meaning)))
		header = ""
	})
}

func writeExample(w io.Writer, cmd *cobra.Command) {
	if cmd.Example == "" {
		return
	}
	fmt.Fprintf(w, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
}

// markdown keeps help's indented paragraphs as they are laid out, and the others from being read as markup.
func markdown(help string) string {
	paragraphs := strings.Split(help, "\n\n")
	for i, p := range paragraphs {
		if strings.HasPrefix(p, " ") || strings.Contains(p, "\n  ") {
			paragraphs[i] = "```text\n" + p + "\n```"
		} else {
			paragraphs[i] = strings.NewReplacer("<", `\<`, "*", `\*`).Replace(p)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}
