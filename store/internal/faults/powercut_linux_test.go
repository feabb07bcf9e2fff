//go:build amd64 || arm64

package faults

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

type eventKind int

const (
	wrote     eventKind = iota
	truncated           // to offset
	synced
	named // the file was renamed to the store's path
	syncedFolder
	acknowledged // a step returned
)

type event struct {
	kind   eventKind
	file   int
	offset int
	data   []byte
}

// record runs a script, and returns all that it asked of the disk.
func record(t *testing.T, in *interceptor, s script) (events []event) {
	j := &job{path: filepath.Join(t.TempDir(), "run.db")}
	files := map[uint64]int{} // by inode, which a later file may have too
	in.set(func(c call) unix.Errno {
		var stat unix.Stat_t
		e := event{kind: synced}
		switch _ = unix.Fstat(int(c.args[0]), &stat); {
		case c.number == unix.SYS_RENAMEAT:
			_ = unix.Stat(c.path(1), &stat)
			e.kind = named
		case c.number == unix.SYS_PWRITE64:
			e = event{kind: wrote, offset: int(c.args[3]), data: c.memory(1, int(c.args[2]))}
		case c.number == unix.SYS_FTRUNCATE:
			e = event{kind: truncated, offset: int(c.args[1])}
		case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
			e.kind = syncedFolder
		}
		if stat.Size == 0 {
			files[stat.Ino] = len(events)
		}
		e.file = files[stat.Ino]
		events = append(events, e)
		return 0
	})
	for i := range s.steps {
		require.NoError(t, s.run(j, i))
		in.mu.Lock()
		events = append(events, event{kind: acknowledged})
		in.mu.Unlock()
	}
	in.set(nil)
	require.Equal(t, must(os.ReadFile(j.path))(t), replay(events, nil), "the record must be complete")
	return events
}

// replay returns the store that a power cut after these events may leave, or nil for no file. Of what was not
// synced, r chooses what is dropped, what is torn, and the order. With no r, all reaches the disk.
func replay(events []event, r *rand.Rand) []byte {
	candidates := []int{-1} // the files that may have the store's name
	for _, e := range events {
		switch e.kind {
		case named:
			candidates = append(candidates, e.file)
		case syncedFolder:
			candidates = candidates[len(candidates)-1:]
		}
	}
	file := candidates[len(candidates)-1]
	if r != nil {
		file = candidates[r.IntN(len(candidates))]
	}
	if file < 0 {
		return nil
	}
	var durable, pending []event
	for _, e := range events {
		if e.file == file && e.kind == synced {
			durable, pending = append(durable, pending...), nil
		} else if e.file == file && e.kind < synced {
			pending = append(pending, e)
		}
	}
	if r != nil {
		pending = mangle(pending, r)
	}
	image := []byte{}
	for _, e := range append(durable, pending...) {
		image = append(image, make([]byte, max(e.offset+len(e.data)-len(image), 0))...)
		if copy(image[e.offset:], e.data); e.kind == truncated {
			image = image[:e.offset]
		}
	}
	return image
}

func mangle(pending []event, r *rand.Rand) (landed []event) {
	const sector = 512
	keep := r.Float64()
	for _, e := range pending {
		switch {
		case r.Float64() > keep:
		case e.kind == truncated || r.IntN(3) > 0:
			landed = append(landed, e)
		case r.IntN(2) == 0: // cut within the first sector, which disks promise not to do
			landed = append(landed, event{offset: e.offset, data: e.data[:r.IntN(min(len(e.data), 128))]})
		default:
			for at := 0; at < len(e.data); at += sector {
				if r.IntN(2) == 0 {
					landed = append(landed, event{offset: e.offset + at, data: e.data[at:min(at+sector, len(e.data))]})
				}
			}
		}
	}
	r.Shuffle(len(landed), func(i, j int) { landed[i], landed[j] = landed[j], landed[i] })
	return landed
}

// cutPower puts in dir what a cut after these events may leave, and checks it.
func cutPower(t *testing.T, dir string, ref *reference, events []event, r *rand.Rand) (acked int, problem error) {
	for _, e := range events {
		if e.kind == acknowledged {
			acked++
		}
	}
	path := filepath.Join(emptied(t, dir), "run.db")
	if image := replay(events, r); image != nil {
		require.NoError(t, os.WriteFile(path, image, 0o600))
	}
	_, problem = ref.survived(t, path, acked)
	return acked, problem
}

func TestPowerCut(t *testing.T) {
	intercepting(t, func(in *interceptor) {
		r, dir, landed := rand.New(rand.NewPCG(*seed, 2)), t.TempDir(), tally{}
		var ref *reference
		var events []event
		for run := range runs(25, 2000) {
			if run%100 == 0 {
				ref = referenceOf(t, *seed+uint64(run/100))
				events = record(t, in, ref.script)
			}
			// Half the cuts come just before a sync, or just after a step has returned, when the most is at stake.
			cut := r.IntN(len(events))
			for run%2 == 0 && events[cut].kind < synced && (cut == 0 || events[cut-1].kind != acknowledged) {
				cut++
			}
			acked, problem := cutPower(t, dir, ref, events[:cut], r)
			require.NoError(t, problem, "script %d, cut before event %d", ref.seed, cut)
			landed[ref.steps[acked].kind]++
		}
		t.Logf("cuts during %v", landed)

		unsynced := slices.DeleteFunc(events, func(e event) bool { return e.kind == synced })
		require.True(t, slices.ContainsFunc(make([]int, 10), func(int) bool {
			_, problem := cutPower(t, dir, ref, unsynced, r)
			return problem != nil
		}), "without its syncs, the same run must be seen to lose data")
	})
}

// onlySynced drops every write and resize that no sync of its file follows.
func onlySynced(events []event) (kept []event) {
	covered := map[int]bool{}
	for _, e := range slices.Backward(events) {
		if covered[e.file] = covered[e.file] || e.kind == synced; covered[e.file] || e.kind > synced {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Random cuts seldom fall where one missing sync shows. This takes the worst case after every step.
func TestAStepSurvivesACutAndTheLossOfEitherMetaPage(t *testing.T) {
	intercepting(t, func(in *interceptor) {
		ref, path := referenceOf(t, *seed), filepath.Join(t.TempDir(), "run.db")
		events, acked := record(t, in, ref.script), 0
		for i, e := range events {
			if e.kind != acknowledged {
				continue
			}
			acked++
			for page := range 2 {
				image := replay(onlySynced(events[:i]), nil)
				require.Greater(t, len(image), 2*pageSize, "after %d steps", acked)
				clear(image[page*pageSize:][:pageSize])
				require.NoError(t, os.WriteFile(path, image, 0o600))
				require.Empty(t, differences(ref.states[acked], must(readState(path))(t)), "after %d steps, without page %d", acked, page)
			}
		}
		require.Equal(t, len(ref.steps), acked)
	})
}
