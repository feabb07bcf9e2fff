package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest/offline"
	"github.com/samplestore/samplestore/migrations"
	"github.com/samplestore/samplestore/store"
)

func TestMain(m *testing.M) { offline.Main(m) }

func TestExitStatuses(t *testing.T) {
	path := storeWith(t, store.Sequence{Key: "a", Data: []byte("one")})
	require.Equal(t, "one\n", storectl.ok(t, "get", path, "train", "a"))

	require.Contains(t, storectl.fails(t, exitBadInput, "get", path, "train"), "KEY is missing")
	require.Contains(t, storectl.fails(t, exitBadInput, "ls", path, "more"), `unexpected argument "more"`)
	require.NotContains(t, storectl.fails(t, exitBadInput, "prune", "here", "s3://id:secret@bucket/run"), "secret")
	require.Contains(t, storectl.fails(t, exitBadInput, "ls", path, "--bogus"), "--bogus")
	require.Contains(t, storectl.fails(t, exitBadInput, "exprot"), "export")
	for _, args := range [][]string{{"help", "bogus"}, {"completion", "bogus"}, {"reservoir", "bogus"}, {"ls", "-"}} {
		storectl.fails(t, exitBadInput, args...)
	}
	storectl.fails(t, exitBadInput, "sample", path, "train", "--batch", "-1")
	storectl.fails(t, exitNotFound, "get", path, "train", "b")
	storectl.fails(t, exitNotFound, "get", path, "test", "a")
	storectl.fails(t, exitDamaged, "ls", tempFile(t, "notes.txt", "not a store"))
	editStore(t, path, func(*store.Store) { storectl.fails(t, exitLocked, "rm", path, "train") })

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	call{ctx: interrupted}.fails(t, exitInterrupted, "export", path, "train")
	require.Contains(t, call{ctx: interrupted}.ok(t, "rm", path, "train"), "Removed", "work that was done is reported as done")
}

func TestOnlyCreatingCommandsMakeAFile(t *testing.T) {
	path := storePath(t)
	storectl.fails(t, exitNotFound, "ls", path)
	storectl.fails(t, exitNotFound, "rm", path, "train")
	require.ErrorIs(t, createStore(path, func(*store.Store) error { return os.ErrInvalid }), os.ErrInvalid)
	require.NoFileExists(t, path)
}

func TestADamagedRunStateIsNotTakenForAnEmptyOne(t *testing.T) {
	path := newRun(t)
	storectl.ok(t, "reservoir", "add", path, "a-name-to-damage", "--capacity", "1")
	path = damageableCopy(t, path)
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte("a-name-to-damage"), []byte("a-name-to-DAMAGE")), 0o600))

	listing := storectl.run(t, "ls", path)
	require.Equal(t, exitDamaged, listing.status)
	require.Contains(t, listing.stdout, "train")
	storectl.fails(t, exitDamaged, "export", path, "a-name-to-damage")
	storectl.fails(t, exitDamaged, "stat", path, "--json")
	require.Equal(t, "row 1\n", storectl.ok(t, "get", path, "train", "1"))
}

func TestTextCannotCommandATerminal(t *testing.T) {
	const hostile = "é\x1b[2J\u009b\u202e\r."
	path := storeWith(t, store.Sequence{Key: hostile, Data: []byte(hostile), Label: hostile})
	require.Equal(t, hostile+"\n", storectl.ok(t, "get", path, "train", hostile), "a pipe gets the text itself")
	for _, args := range [][]string{
		{"get", path, "train", hostile}, {"get", path, "train", hostile, "--raw"}, {"export", path, "train"},
		{"export", path, "train", "--json"}, {"stat", path, "train"}, {"sample", path, "train", "--batch", "1"}, {"ls", path + hostile},
	} {
		got := call{terminal: true}.run(t, args...)
		require.Contains(t, got.stdout+got.stderr, "é", args)
		require.False(t, strings.ContainsAny(got.stdout+got.stderr, "\x1b\u009b\u202e\r"), "%q: %#v", args, got)
	}
	var record struct{ Key string }
	require.NoError(t, json.Unmarshal([]byte(call{terminal: true}.ok(t, "export", path, "train", "--json")), &record))
	require.Equal(t, hostile, record.Key)
}

func TestEscapingDoesNotDependOnHowTextIsCut(t *testing.T) {
	const text, want = "猫\u009b\xff\t😀\xe7\x8c", `猫\u009b\xff` + "\t😀" + `\xe7\x8c`
	for cut := range len(text) + 1 {
		var screen fakeTerminal
		out := newOutput(t.Context(), &screen)
		for _, part := range []string{text[:cut], text[cut:] + "\n"} {
			_, err := out.WriteString(part)
			require.NoError(t, cmp.Or(err, out.Flush()))
		}
		require.Equal(t, want+"\n", screen.String(), "cut at %d", cut)
	}
}

func TestProgressShowsOnATerminalOnly(t *testing.T) {
	var screen, pipe fakeTerminal
	onScreen := (&app{stderr: &screen}).startProgress("reading", byteSize)
	onPipe := (&app{stderr: &pipe.Buffer}).startProgress("reading", byteSize)
	onScreen.set(1024, 4096)
	onPipe.set(1024, 4096)
	time.Sleep(progressDelay + time.Second)
	onScreen.stop()
	onPipe.stop()
	require.Contains(t, screen.String(), "1.0 KiB of 4.0 KiB")
	require.Empty(t, pipe.String())
}

func TestNoBarErasesTypingOrPipedOutput(t *testing.T) {
	var screen fakeTerminal
	a := &app{stderr: &screen, out: newOutput(t.Context(), io.Discard)}
	piping := a.startOutputProgress("export", number)
	time.Sleep(2 * progressDelay)
	piping.stop()
	a.stdin = &keyboard{Reader: strings.NewReader("typed"), app: a}
	_, err := io.ReadAll(a.stdin)
	require.NoError(t, err)
	typing := a.startProgress("reading", byteSize)
	time.Sleep(2 * progressDelay)
	typing.stop()
	require.Equal(t, "Reading standard input; end it with Ctrl-D.\n", screen.String())
}

func TestVersion(t *testing.T) {
	require.Equal(t, map[string]any{"release": release, "format": float64(migrations.Current)}, jsonLine[map[string]any](t, "--version"))
	require.Contains(t, storectl.ok(t, "--version"), release)
}

func TestCompletion(t *testing.T) {
	path := trainedRun(t, 2)
	offers := func(args ...string) (values []string) {
		for _, line := range linesOf(storectl.ok(t, append([]string{cobra.ShellCompRequestCmd}, args...)...)) {
			if value, _, _ := strings.Cut(line, "\t"); value[0] != ':' {
				values = append(values, value)
			}
		}
		return values
	}
	require.Equal(t, []string{"replay", "train", "main"}, offers("stat", path, ""))
	require.Equal(t, []string{"train"}, offers("get", path, "t"))
	require.Equal(t, []string{"replay"}, offers("reservoir", "resize", path, "r"))
	require.Equal(t, []string{"config", "model"}, offers("blob", path, ""))
	require.Equal(t, []string{"latest", "3", "early", "2", "1"}, offers("rollback", path, ""))
	require.Equal(t, []string{"early"}, offers("export", path, "replay", "--at", "e"))
	require.Empty(t, offers("stat", path+".missing", ""))
	require.NoFileExists(t, path+".missing")
	require.Contains(t, storectl.ok(t, "completion", "bash"), "__start_storectl")
}
