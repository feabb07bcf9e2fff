package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

func (a *app) exportStream(o object) error {
	switch {
	case a.json:
		return usagef("the stream is binary; for the samples as JSON, leave out --format")
	case a.out.isTerminal():
		return usagef("the stream is binary; send it to a file or a pipe")
	}
	r, err := o.openReservoir()
	if err != nil {
		return err
	}
	p := a.startOutputProgress(o.name, byteSize)
	defer p.stop()
	return r.Export(io.MultiWriter(a.out, byteCounter{&p.done}))
}

func (a *app) reservoirImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import STORE NAME [FILE]",
		Short: "Make a reservoir from a portable stream",
		Long: `Make a new reservoir from what "storectl export --format stream" wrote, in a file
or on standard input. The copy keeps and draws the same samples as the
original would, on any machine.`,
		Example: `  storectl reservoir import copy.db replay replay.stream
  storectl export run.db replay --format stream | storectl reservoir import copy.db replay`,
	}
	change := amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		source, size := a.stdin, int64(0)
		if path := inputFiles(args[2:])[0]; path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return usagef("%v", err)
			}
			defer file.Close()
			if info, err := file.Stat(); err == nil {
				size = info.Size()
			}
			source = file
		}
		return a.changeReservoir(createStore, args, change, func(st *store.Store) (*rawReservoir, string, error) {
			p := a.startProgress("reading", byteSize)
			defer p.stop()
			stream := interruptible(a.ctx, p.meter(source, size))
			defer stream.Close()
			r, err := importStream(st, args[1], stream)
			return r, "Imported", cmp.Or(a.ctx.Err(), err)
		})
	}
	return cmd
}

func importStream(st *store.Store, name string, stream io.Reader) (*rawReservoir, error) {
	r, err := store.ImportReservoir(st, name, codec.Raw{}, stream)
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(stream, make([]byte, 1))
	if err == nil {
		return nil, usagef("the input goes on after the end of the reservoir; import one stream at a time")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return r, nil
}

// interruptible returns a reader of source that stops waiting when ctx ends.
func interruptible(ctx context.Context, source io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
		_, err := io.CopyBuffer(w, source, make([]byte, 1<<20))
		w.CloseWithError(err)
	}()
	return r
}
