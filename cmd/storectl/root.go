package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/migrations"
)

// release is the version of this program. A build may set it with -ldflags "-X main.release=...".
var release = "0.1.0"

// commands lists the commands in the groups and the order that help shows.
func (a *app) commands() []commandGroup {
	return []commandGroup{
		{"Put data in", []*cobra.Command{
			a.importCommand(),
			a.reservoirCommand(),
			a.arrayCommand(),
		}},
		{"Read", []*cobra.Command{
			a.lsCommand(),
			a.statCommand(),
			a.getCommand(),
			a.exportCommand(),
			a.sampleCommand(),
		}},
		{"Checkpoints", []*cobra.Command{
			a.checkpointsCommand(),
			a.diffCommand(),
			a.blobCommand(),
			a.resumeCommand(), a.rollbackCommand(),
		}},
		{"Maintain", []*cobra.Command{
			a.rmCommand(),
			a.verifyCommand(),
			a.salvageCommand(),
			a.backupCommand(),
			a.compactCommand(),
			a.migrateCommand(),
			a.relinkCommand(),
		}},
		{"Share", []*cobra.Command{
			a.pushCommand(),
			a.pullCommand(),
			a.pruneCommand(),
			a.serveCommand(),
		}},
	}
}

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "storectl",
		Short: "Keep training data, replay buffers and checkpoints in one file",
		Long: `A store is one file of named datasets, arrays and reservoirs, with the positions
of the loaders that read them and the checkpoints of a training run.

Results go to standard output, and progress and errors to standard error. A file
named - is standard input. Reading commands never create or change a store.

Exit status: 0 done, 1 other failure, 2 bad usage or bad input, 3 not found,
4 locked, 5 damaged, 130 interrupted.`,
		Example: `  storectl import data.db train intents.jsonl --label intent
  storectl stat data.db train
  storectl sample data.db train --batch 32 --seed 7 --steps 2`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.out)
	root.SetErr(a.stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")
	version := root.Flags().Bool("version", false, "print the release and the format version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*version {
			return cmd.Help()
		}
		return a.result(map[string]any{"release": release, "format": migrations.Current},
			"storectl %s (store format %d)", release, migrations.Current)
	}
	for _, group := range a.commands() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			a.prepare(cmd)
			root.AddCommand(cmd)
		}
	}
	refuseUnknownTopics(root)
	return root
}

// refuseUnknownTopics makes a wrong word after cobra's own commands bad usage, as it is after ours.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = showHelp
		}
	}
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func init() { cobra.EnableCommandSorting = false }

// prepare gives a command and those below it what all have: their arguments
// are counted and completed as their Use line spells them.
func (a *app) prepare(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	for _, sub := range cmd.Commands() {
		a.prepare(sub)
	}
	work := cmd.RunE
	if work == nil {
		cmd.Args = cobra.NoArgs
		cmd.RunE = showHelp
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		return work(cmd, args)
	}
	if cmd.Args == nil {
		cmd.Args = checkArguments
	}
	addCompletion(cmd)
}

// A parameter is a word of a Use line: NAME, [NAME], NAME... or [NAME...].
type parameter struct {
	name               string
	optional, repeated bool
}

// parameters returns the words of a command's Use line, up to the first flag.
func parameters(cmd *cobra.Command) (list []parameter) {
	for _, word := range strings.Fields(cmd.Use)[1:] {
		name := strings.Trim(word, "[].")
		if strings.HasPrefix(name, "-") {
			break
		}
		list = append(list, parameter{name, word[0] == '[', strings.Contains(word, "...")})
	}
	return list
}

func checkArguments(cmd *cobra.Command, args []string) error {
	wanted := parameters(cmd)
	switch n := len(wanted); {
	case len(args) < n && !wanted[len(args)].optional:
		return fmt.Errorf("%s is missing", wanted[len(args)].name)
	case len(args) > n && (n == 0 || !wanted[n-1].repeated):
		if strings.Contains(args[n], "://") { // it may hold credentials
			return fmt.Errorf("unexpected URL as argument %d", n+1)
		}
		return fmt.Errorf("unexpected argument %q", args[n])
	}
	return nil
}
