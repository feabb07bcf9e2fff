package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

const remoteHelp = `

URL is s3://BUCKET/PREFIX or a folder. Credentials, region and endpoint come from
the standard AWS environment variables, shared files and roles.`

// remoteFlags gives a command the flags that say how to reach object storage.
func remoteFlags(cmd *cobra.Command) *remote.Options {
	o := new(remote.Options)
	cmd.Long += remoteHelp
	cmd.Flags().StringVar(&o.EndpointURL, "endpoint-url", "", "the `address` of an S3-compatible service other than Amazon's")
	cmd.Flags().StringVar(&o.Profile, "profile", "", "the `name` of a profile in the shared AWS files")
	return o
}

// openRemote also refuses a URL in the store's place, before anything prints it.
func openRemote(cmd *cobra.Command, url, storePath string, o *remote.Options) (*remote.Remote, error) {
	if strings.Contains(storePath, "://") {
		return nil, usagef("STORE is a local file, not a URL\nUsage: %s", cmd.UseLine())
	}
	return remote.Open(url, o)
}

func (a *app) pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push STORE URL",
		Short: "Copy a store to object storage or a folder",
		Long: `Make the remote a copy of the store as it was last saved, by sending only the
blocks that it lacks. A trainer may have the store open. An interrupted push
leaves the previous state whole, and the next one reuses what it sent. A push is
refused if the remote has work that the store lacks.`,
		Example: `  storectl push run.db s3://bucket/runs/7
  storectl push run.db /mnt/shared/runs/7 --prune`,
	}
	var options remote.PushOptions
	prune := cmd.Flags().Bool("prune", false, "then delete what the remote no longer needs")
	cmd.Flags().BoolVar(&options.Force, "force", false, "discard the work that only the remote has")
	cmd.Flags().BoolVar(&options.Resend, "resend", false, "send every block again, to repair a damaged remote")
	access := remoteFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		r, err := openRemote(cmd, args[1], args[0], access)
		if err != nil {
			return err
		}
		var sent remote.Transfer
		bar := a.startProgress("push", byteSize)
		options.Progress = bar.set
		err = readStore(args[0], func(st *store.Store) (err error) {
			sent, err = r.Push(a.ctx, st, &options)
			return err
		})
		bar.stop()
		if err != nil {
			return err
		}
		a.noteInPlace(sent, "copy them yourself, or import it without --in-place")
		a.noteKeep(sent, args[0])
		text := fmt.Sprintf("%s is up to date", r)
		if sent.Changed {
			text = fmt.Sprintf("Pushed %s (%s) to %s", counted(sent.Blocks, "block"), byteSize(sent.Bytes), r)
		}
		if err := a.result(sent, "%s", text); err != nil || !*prune {
			return err
		}
		return a.prune(r)
	}
	return cmd
}

func (a *app) noteInPlace(t remote.Transfer, advice string) {
	for _, name := range t.InPlace {
		a.notef("storectl: dataset %q is in place, so its source files are not on the remote; %s", name, advice)
	}
}

func (a *app) noteKeep(t remote.Transfer, path string) {
	if t.KeepUnknown {
		a.notef("storectl: the run keeps all checkpoints, since release 0.1.0 stored no number; "+
			"to set one, run \"storectl checkpoints keep %s N\" and push", path)
	}
}

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune URL",
		Short: "Delete what a remote no longer needs",
		Long: `Delete the objects that a remote's present state does not need, and rewrite packs
that are mostly dead. It is safe beside a running push or pull.`,
		Example: `  storectl prune s3://bucket/runs/7`,
	}
	access := remoteFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		r, err := remote.Open(args[0], access)
		if err != nil {
			return err
		}
		return a.prune(r)
	}
	return cmd
}

func (a *app) prune(r *remote.Remote) error {
	pruned, err := r.Prune(a.ctx)
	if err != nil {
		return err
	}
	return a.result(pruned, "Pruned %s (%s) and rewrote %s; %s holds %s",
		counted(pruned.Deleted, "object"), byteSize(pruned.DeletedBytes), byteSize(pruned.WrittenBytes), r, byteSize(pruned.KeptBytes))
}
