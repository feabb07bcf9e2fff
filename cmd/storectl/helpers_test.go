package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

// An outcome is what one run of the command left on its streams.
type outcome struct {
	status         int
	stdout, stderr string
}

// A call is a way to run the command. The zero call has no input and writes to pipes.
type call struct {
	ctx      context.Context
	stdin    string
	terminal bool // standard output and error are terminals
}

type fakeTerminal struct{ bytes.Buffer }

func init() {
	realWidth := terminalWidth
	terminalWidth = func(stream any) int {
		if _, ok := stream.(*fakeTerminal); ok {
			return 80
		}
		return realWidth(stream)
	}
}

func (c call) run(t *testing.T, args ...string) outcome {
	t.Helper()
	if c.ctx == nil {
		c.ctx = t.Context()
	}
	var stdout, stderr fakeTerminal
	var status int
	if c.terminal {
		status = run(c.ctx, args, strings.NewReader(c.stdin), &stdout, &stderr)
	} else {
		status = run(c.ctx, args, strings.NewReader(c.stdin), &stdout.Buffer, &stderr.Buffer)
	}
	return outcome{status, stdout.String(), stderr.String()}
}

// ok requires success, and returns standard output.
func (c call) ok(t *testing.T, args ...string) string {
	t.Helper()
	got := c.run(t, args...)
	require.Equal(t, exitDone, got.status, "storectl %q: %s", args, got.stderr)
	return got.stdout
}

// fails requires an exit status, and returns standard error.
func (c call) fails(t *testing.T, status int, args ...string) string {
	t.Helper()
	got := c.run(t, args...)
	require.Equal(t, status, got.status, "storectl %q: %s", args, got.stderr)
	require.NotEmpty(t, got.stderr)
	return got.stderr
}

// storectl is the plain call.
var storectl call

// jsonLines runs a command with --json, and decodes each line that it prints.
func jsonLines[T any](t *testing.T, args ...string) (values []T) {
	t.Helper()
	for line := range strings.Lines(storectl.ok(t, append([]string{"--json"}, args...)...)) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

// jsonLine is jsonLines for a command that prints one line.
func jsonLine[T any](t *testing.T, args ...string) T {
	t.Helper()
	values := jsonLines[T](t, args...)
	require.Len(t, values, 1)
	return values[0]
}

// storePath returns the path of a store that does not exist yet, and is verified when the test ends.
func storePath(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "test.db")
	storetest.VerifyAtEnd(t, path)
	return path
}

// damageableCopy returns the path of a copy of a store, which is not verified.
func damageableCopy(t *testing.T, path string) string {
	t.Helper()
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	return tempFile(t, "copy.db", string(whole))
}

// tempFile writes a file in a new folder, and returns its path.
func tempFile(t *testing.T, name, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// editStore opens or creates a store through the library, as a training program would.
func editStore(t *testing.T, path string, edit func(st *store.Store)) {
	t.Helper()
	st, err := store.Open(path, nil)
	require.NoError(t, err)
	defer st.Close()
	edit(st)
	require.NoError(t, st.Close())
}

// storeWith returns the path of a new store with one dataset, "train".
func storeWith(t *testing.T, sequences ...store.Sequence) string {
	t.Helper()
	path := storePath(t)
	editStore(t, path, func(st *store.Store) {
		w, err := st.CreateDataset("train", nil)
		require.NoError(t, err)
		for _, seq := range sequences {
			require.NoError(t, w.Append(seq))
		}
		require.NoError(t, w.Commit())
	})
	return path
}
