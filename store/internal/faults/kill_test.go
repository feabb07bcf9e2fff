package faults

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const victimVariable = "SAMPLESTORE_VICTIM"

// victim runs a script, and writes a byte before its first step and after each. It never ends by itself.
func victim(seedAndPath string) {
	number, path, _ := strings.Cut(seedAndPath, " ")
	seed, _ := strconv.ParseUint(number, 10, 64)
	s, j := newScript(seed), &job{path: path}
	for i := range s.steps {
		fmt.Print(".")
		if err := s.run(j, i); err != nil {
			panic(err)
		}
	}
	fmt.Print(".")
	_, _ = io.Copy(io.Discard, os.Stdin)
	panic("the test has ended")
}

// kill starts the victim that a variable asks for, ends it some time into a step, and returns how many steps it had acknowledged.
func kill(t *testing.T, variable string, step int, delay time.Duration) int {
	cmd := exec.Command(os.Args[0])
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), variable), &stderr
	must(cmd.StdinPipe())(t)
	acks := must(cmd.StdoutPipe())(t)
	require.NoError(t, cmd.Start())
	_, err := io.ReadFull(acks, make([]byte, step+1))
	time.Sleep(delay)
	_ = cmd.Process.Kill()
	later := must(io.ReadAll(acks))(t)
	_ = cmd.Wait()
	require.Empty(t, stderr.String())
	require.NoError(t, err)
	return step + len(later)
}

func TestKill(t *testing.T) {
	r, dir, landed := rand.New(rand.NewPCG(*seed, 1)), t.TempDir(), tally{}
	for run := 0; run < runs(12, 2000); {
		ref := referenceOf(t, *seed+uint64(run/100))
		path, step := filepath.Join(emptied(t, dir), "run.db"), r.IntN(len(ref.steps))
		acked := kill(t, fmt.Sprintf("%s=%d %s", victimVariable, ref.seed, path), step, time.Duration(r.Int64N(int64(ref.durations[step])+1)))
		ahead, problem := ref.survived(t, path, acked)
		require.NoError(t, problem, "script %d, killed in step %d", ref.seed, acked)
		if acked == len(ref.steps) {
			continue // too late to count
		}
		run++
		if landed[ref.steps[acked].kind]++; ahead {
			landed["(committed, not yet acknowledged)"]++
		}
	}
	t.Logf("kills during %v", landed)
	for _, s := range newScript(*seed).steps {
		require.True(t, !*full || landed[s.kind] > 0, "no kill came during %s", s.kind)
	}
}
