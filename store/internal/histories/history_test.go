package histories

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/internal/storetest/offline"
	"github.com/samplestore/samplestore/store/remote"
)

var (
	histories = flag.Uint64("histories", 40, "how many to run")
	firstSeed = flag.Uint64("seed", 1, "of the first history")
)

const callsPerHistory = 80

func TestMain(m *testing.M) { offline.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// A world is the machines and the remote of one history, with what they should hold.
type world struct {
	*testing.T
	*rand.Rand
	machines []*machine
	trace    []string
	last     int // the last number that was given to a sample, model, seed or dataset

	remote *remote.Remote
	pushed state
	// pushes counts those that changed the remote, and forcedAt is that count after the last forced one.
	pushes, forcedAt int

	models         map[int]model
	seen           map[identity]checkpoint
	dropped        map[identity]bool // by a stated rule, in any copy
	droppedSamples map[int]bool
}

// A machine has one store, and at most one program that has it open.
type machine struct {
	*world
	path   string
	saved  state
	exists bool
	*program

	// syncedAt is the count of pushes when it last pushed or pulled, and changed says that a program has opened it since.
	syncedAt int
	changed  bool
	// withoutRun says that its pulls have left out the run.
	withoutRun bool
	// syncedKeep is the retention that it last pushed or pulled.
	syncedKeep int
	// byName says that it was pulled at a checkpoint's id or name, and has made no checkpoint or rollback since.
	// changedSamples says that it has changed a reservoir since that pull.
	byName, changedSamples bool
}

// An action is a call, with how often it is chosen.
type action struct {
	weight int
	do     func(*machine)
}

var (
	withNoStore = []action{{12, (*machine).pull}, {3, (*machine).evaluate}, {1, (*machine).open}}
	whileClosed = []action{
		{12, (*machine).open}, {4, (*machine).push}, {7, (*machine).pull}, {1, (*machine).vanish},
		{2, (*machine).evaluate}, {3, (*machine).collect}, {1, (*machine).setKeep},
	}
	whileOpen = []action{
		{8, (*machine).train}, {1, (*machine).consume}, {3, (*machine).fill}, {1, (*machine).resize}, {1, (*machine).restart},
		{1, (*machine).amend}, {1, (*machine).addDataset}, {3, (*machine).resume}, {2, (*machine).rollback},
		{6, (*machine).checkpoint}, {3, (*machine).checkpointInBackground}, {1, (*machine).flush},
		{3, (*machine).push}, {5, (*machine).close}, {2, (*machine).kill},
	}
)

func TestHistories(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel() // much of the time goes on waiting for the disk
			newWorld(t, seed).play()
		})
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	dir := t.TempDir()
	w := &world{
		T: t, Rand: rand.New(rand.NewPCG(seed, 0)), remote: must(remote.Open(filepath.Join(dir, "remote"), nil))(t),
		models: map[int]model{}, seen: map[identity]checkpoint{}, dropped: map[identity]bool{}, droppedSamples: map[int]bool{},
	}
	for _, name := range []string{"a.db", "b.db", "c.db"} {
		m := &machine{world: w, path: filepath.Join(dir, name), saved: state{keep: defaultKeep}, syncedKeep: defaultKeep}
		storetest.VerifyAtEnd(t, m.path)
		w.machines = append(w.machines, m)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(w.trace, "\n"))
		}
		for _, m := range w.machines {
			m.abort()
		}
	})
	return w
}

func (w *world) play() {
	m := w.machines[0]
	m.open()
	for range callsPerHistory {
		// A job mostly moves to another machine after it has ended and pushed.
		if w.pushes > 0 && (w.oneIn(20) || m.program == nil && w.oneIn(3)) {
			m = pick(w, w.machines...)
		}
		switch {
		case m.program != nil:
			m.do(whileOpen)
		case m.exists:
			m.do(whileClosed)
		default:
			m.do(withNoStore)
		}
		m.checkHandles()
	}
}

func (m *machine) do(actions []action) {
	var lots []func(*machine)
	for _, a := range actions {
		for range a.weight {
			lots = append(lots, a.do)
		}
	}
	pick(m.world, lots...)(m)
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) number() int {
	w.last++
	return w.last
}

func (m *machine) note(format string, args ...any) {
	m.trace = append(m.trace, filepath.Base(m.path)+": "+fmt.Sprintf(format, args...))
}
