// Storectl imports, inspects, samples and maintains samplestore files.
// Run "storectl help" for its commands.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

// The exit statuses.
const (
	exitDone        = 0
	exitFailure     = 1
	exitBadInput    = 2
	exitNotFound    = 3
	exitLocked      = 4
	exitDamaged     = 5
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C kills at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// An app is one run of the command.
type app struct {
	ctx    context.Context // ends at Ctrl-C
	stdin  io.Reader
	out    *output
	stderr io.Writer
	json   bool
	// started is set once the command line has been accepted.
	started bool
}

// run carries out a command line, and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{ctx: ctx, stdin: stdin, out: newOutput(ctx, stdout), stderr: stderr}
	if terminalWidth(stdin) > 0 {
		a.stdin = &keyboard{Reader: stdin, app: a}
	}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = usageError(cmd, err)
	}
	if err == nil {
		err = a.out.finish()
	} else {
		_ = a.out.Flush() // the first error is the one to report
	}
	status := exitStatus(err)
	if status == exitInterrupted {
		err = errors.New("interrupted")
	}
	if err != nil {
		a.notef("storectl: %v", err)
	}
	return status
}

// usageError completes cobra's complaint about a command line.
func usageError(cmd *cobra.Command, complaint error) error {
	message := strings.TrimSpace(complaint.Error())
	if len(parameters(cmd)) > 0 {
		message += "\nUsage: " + cmd.UseLine()
	}
	return usagef("%s\nRun '%s --help' for more.", message, cmd.CommandPath())
}

func exitStatus(err error) int {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		return exitDone
	case is(context.Canceled):
		return exitInterrupted
	case is(store.ErrCorrupt):
		return exitDamaged
	case is(store.ErrLocked):
		return exitLocked
	case is(store.ErrInvalid), is(store.ErrExists), is(store.ErrMismatch), is(store.ErrInUse):
		return exitBadInput
	case is(store.ErrNotFound):
		return exitNotFound
	}
	return exitFailure
}

// usagef reports bad usage or bad input.
func usagef(format string, args ...any) error { return errs.Invalidf(format, args...) }
