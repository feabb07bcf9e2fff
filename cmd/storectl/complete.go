package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

// addCompletion has the shell complete a command's names and checkpoints from its store.
func addCompletion(cmd *cobra.Command) {
	if cmd.Flags().Lookup("at") != nil {
		_ = cmd.RegisterFlagCompletionFunc("at", func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, args, "CHECKPOINT", typed)
		}) // it fails only if the command has one of its own
	}
	if cmd.ValidArgsFunction != nil {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		wanted := parameters(cmd)
		if len(wanted) == 0 || len(args) >= len(wanted) && !wanted[len(wanted)-1].repeated {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, wanted[min(len(args), len(wanted)-1)].name, typed)
	}
}

// complete offers values for the parameter with this name.
func complete(cmd *cobra.Command, args []string, name, typed string) (offers []string, _ cobra.ShellCompDirective) {
	switch name {
	case "KEY", "URL":
		return nil, cobra.ShellCompDirectiveNoFileComp
	case "NAME", "BLOB", "CHECKPOINT":
	default:
		return nil, cobra.ShellCompDirectiveDefault // files
	}
	offer := func(value, description string) {
		if strings.HasPrefix(value, typed) {
			offers = append(offers, cobra.CompletionWithDesc(value, description))
		}
	}
	if i := slices.IndexFunc(parameters(cmd), func(p parameter) bool { return p.name == "STORE" }); i >= 0 && i < len(args) {
		_ = readStore(args[i], func(st *store.Store) error { // a store that cannot be read has nothing to offer
			if name == "CHECKPOINT" {
				offerCheckpoints(st, offer)
			} else {
				offerObjects(cmd, st, name == "BLOB", offer)
			}
			return nil
		})
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func offerCheckpoints(st *store.Store, offer func(value, description string)) {
	newest := latestID(st)
	for _, cp := range slices.Backward(st.Checkpoints()) {
		step := "step " + number(cp.Step)
		if cp.ID == newest {
			offer(latest, step)
		}
		offer(strconv.Itoa(cp.ID), step)
		if cp.Name != "" {
			offer(cp.Name, step)
		}
	}
}

// offerObjects offers the objects of any kind, but below a command named for a kind only those.
func offerObjects(cmd *cobra.Command, st *store.Store, blobs bool, offer func(value, description string)) {
	at, _ := cmd.Flags().GetString("at") // "" if there is no such flag
	var only store.Kind
	if blobs {
		at, only = cmp.Or(at, latest), kindBlob
	} else if cmd.Parent() != cmd.Root() {
		only = store.Kind(cmd.Parent().Name())
	}
	objects, _ := listObjects(st, at)
	for _, o := range objects {
		if only == "" || o.kind == only {
			offer(o.name, string(o.kind))
		}
	}
}
