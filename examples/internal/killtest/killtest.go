// Package killtest tests that a program ends the same however often it is killed.
//
// The program must print a line when it has resumed and one after each
// checkpoint, and must make some dozens of checkpoints.
package killtest

import (
	"bufio"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	childVariable = "KILLTEST_CHILD"
	// earlyKills are spread from the program's start to its first line, to fall
	// on the creation of its store and on its import.
	earlyKills = 8
	// The later kills go on until the program finishes, within these bounds.
	fewestLaterKills, mostLaterKills = 5, 40
)

// Main makes the test binary double as the program. Call it from TestMain.
func Main(m *testing.M, main func()) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	m.Run()
}

// Result is what a finished program left behind.
type Result struct {
	Dir   string   // its working folder
	Lines []string // the output of its last start
}

// LastLine returns the last line that the program printed.
func (r Result) LastLine() string { return r.Lines[len(r.Lines)-1] }

// Twice runs the program to its end in two new folders: once in peace, and once
// killed (by SIGKILL, on Unix) and restarted at many moments.
func Twice(t *testing.T, args ...string) (calm, killed Result) {
	t.Helper()
	began := time.Now()
	p := start(t, t.TempDir(), args)
	p.awaitLines(1)
	startup := time.Since(began)
	calm = p.finish(t)
	perLine := (time.Since(began) - startup) / time.Duration(len(calm.Lines))

	dir := t.TempDir()
	for i := range earlyKills {
		start(t, dir, args).killAfter(t, startup*time.Duration(i+1)/earlyKills)
	}
	random, kills := rand.New(rand.NewPCG(1, 2)), 0
	for ; kills < mostLaterKills; kills++ {
		p := start(t, dir, args)
		p.awaitLines(1 + kills%2) // every other start is sure to make progress
		p.killAfter(t, time.Duration(random.Int64N(int64(perLine)+1)))
		if p.LastLine() == calm.LastLine() {
			break
		}
	}
	t.Logf("killed %d times while starting and %d times while working", earlyKills, kills)
	require.GreaterOrEqual(t, kills, fewestLaterKills, "the run is too short to test")
	return calm, start(t, dir, args).finish(t)
}

type process struct {
	Result
	cmd    *exec.Cmd
	stdout *bufio.Scanner
	stderr strings.Builder
}

func start(t *testing.T, dir string, args []string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Result: Result{Dir: dir}, cmd: exec.CommandContext(t.Context(), self, args...)}
	p.cmd.Dir, p.cmd.Stderr = dir, &p.stderr
	p.cmd.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.stdout = bufio.NewScanner(stdout)
	require.NoError(t, p.cmd.Start())
	return p
}

// awaitLines returns when the program has printed n lines, or has ended.
func (p *process) awaitLines(n int) {
	for len(p.Lines) < n && p.stdout.Scan() {
		p.Lines = append(p.Lines, p.stdout.Text())
	}
}

func (p *process) wait() error {
	for p.stdout.Scan() {
		p.Lines = append(p.Lines, p.stdout.Text())
	}
	return p.cmd.Wait()
}

func (p *process) finish(t *testing.T) Result {
	t.Helper()
	err := p.wait()
	require.NoError(t, err, p.stderr.String())
	require.NotEmpty(t, p.Lines)
	return p.Result
}

// killAfter kills the program after the delay, or at its next line if that comes
// sooner. It fails the test if the program had complained.
func (p *process) killAfter(t *testing.T, delay time.Duration) {
	t.Helper()
	kill := func() { _ = p.cmd.Process.Kill() } // it may have finished
	defer time.AfterFunc(delay, kill).Stop()
	p.awaitLines(len(p.Lines) + 1)
	kill()
	_ = p.wait() // the status is that of the kill
	require.Empty(t, p.stderr.String())
}
