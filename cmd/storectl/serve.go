package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/internal/serve"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve stores to the Python package, which starts this itself",
		Long: `Serve stores to the Python package, which starts this as its own child. It prints
the path of a Unix socket that only this user can reach, and serves until standard
input ends. It opens no network port. It ignores Ctrl-C and SIGTERM, so that a
trainer which catches them can still take a last checkpoint.`,
		Example: `  python -c 'import samplestore; print(samplestore.open("data.db").list())'`,
		RunE: func(*cobra.Command, []string) error {
			if a.out.isTerminal() {
				return usagef("serve is not for a terminal: the Python package starts it")
			}
			signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			return serve.Serve(context.WithoutCancel(a.ctx), a.stdin, unbuffered{a.out})
		},
	}
}

// unbuffered flushes the output after each write.
type unbuffered struct{ out *output }

func (u unbuffered) Write(p []byte) (int, error) {
	n, err := u.out.Write(p)
	if err == nil {
		err = u.out.Flush()
	}
	return n, err
}
