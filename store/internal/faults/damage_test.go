package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

const (
	pageSize = 4096
	// The caps on all that is done with one damaged file. Memory counts each allocation, freed or not.
	memoryCap = 256 << 20
	timeCap   = time.Minute
)

// harm damages a copy of a file. Much of a small store is padding, so it mostly aims at what is not.
func harm(file []byte, r *rand.Rand) (how string, _ []byte) {
	file = slices.Clone(file)
	page := func() []byte { return file[r.IntN(len(file)/pageSize)*pageSize:][:pageSize] }
	// ownPage returns one of bbolt's: it starts with its number, and is no block's leaf.
	ownPage := func() []byte {
		for {
			n := r.IntN(len(file) / pageSize)
			if p := file[n*pageSize:][:pageSize]; int(p[0])|int(p[1])<<8 == n && p[8] != 0 && (p[8] != 2 || p[24] != 8) && !slices.ContainsFunc(p[2:8], func(b byte) bool { return b != 0 }) {
				return p
			}
		}
	}
	flip := func(b []byte) {
		used := len(b)
		for used > 1 && b[used-1] == 0 {
			used--
		}
		b[r.IntN(used)] ^= 1 << r.IntN(8)
	}
	switch r.IntN(10) {
	case 0, 1:
		flip(page())
		return "a bit", file
	case 2:
		flip(page()[:80])
		return "a bit in a page's header", file
	case 3, 4:
		flip(ownPage())
		return "a bit in bbolt's pages", file
	case 5:
		if r.IntN(4) == 0 {
			clear(file[:2*pageSize])
		}
		for range 1 + r.IntN(4) {
			flip(ownPage())
		}
		return "much of bbolt's pages", file
	case 6:
		for range 2 + r.IntN(30) {
			flip(page())
		}
		return "many bits", file
	case 7:
		clear(page())
		return "a zeroed page", file
	case 8:
		clear(ownPage())
		return "a zeroed page of bbolt's", file
	}
	return "truncation", file[:r.IntN(len(file))]
}

// requireRightOrCorrupt returns whether any fact was unreadable.
func requireRightOrCorrupt(t *testing.T, want, got state) (damaged bool) {
	var excused []string
	for name, value := range got {
		if value == unreadable {
			excused = append(excused, name)
		} else if value != want[name] {
			require.Equal(t, want[name], value, name)
		}
	}
	for name := range want {
		if _, ok := got[name]; !ok && !slices.ContainsFunc(excused, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			require.Fail(t, "a fact is silently missing", name)
		}
	}
	return excused != nil
}

// requireSalvage checks that a salvaged store has all that could be read, and lacks only what is reported.
func requireSalvage(t *testing.T, path, how string, want, readable state) (lostAny bool) {
	out := path + ".salvaged"
	report, err := store.Salvage(t.Context(), path, out, nil)
	if err != nil && how == "truncation" {
		require.ErrorIs(t, err, store.ErrCorrupt)
		require.Equal(t, state{"": unreadable}, readable)
		return true
	}
	require.NoError(t, err)
	must(store.Verify(t.Context(), out, nil))(t)
	got := must(readState(out))(t)
	if strings.Contains(how, "bbolt") || !slices.ContainsFunc(report.Damage, func(d store.Damage) bool { return d.Lost }) {
		require.Empty(t, differences(want, got))
		return false
	}
	reported := map[string]bool{} // keys
	exact := true                 // no list or name is among the losses
	for _, d := range report.Damage {
		exact = exact && (d.Kind != "" && (d.Kind != store.KindDataset || d.Count > 0 || !d.Lost) || d.Head || d.Checkpoints != nil)
		for _, run := range d.Rows {
			for row := run[0]; row <= run[1]; row++ {
				reported[fmt.Sprint(d.Name, "/key-", row, "/")] = true
			}
		}
	}
	for name, value := range want {
		isRow, isBlob := strings.Contains(name, "/key-"), strings.Contains(name, "/blob ")
		switch {
		case isRow && exact && reported[name]:
			require.NotContains(t, got, name)
		case isRow && exact || (isRow || isBlob) && readable[name] == value:
			if got[name] != value {
				require.Equal(t, value, got[name], "%s, with %v", name, report.Damage)
			}
		}
	}
	return true
}

// requireSafeWrites goes on training in a damaged store, which must refuse or keep what could be read.
func requireSafeWrites(t *testing.T, path string, want, readable state, newest int) {
	j := &job{path: path}
	if err := j.open(nil); err != nil {
		require.ErrorIs(t, err, store.ErrCorrupt)
		return
	}
	cp, err := resumeOrGoAhead(j.st)
	if err == nil {
		requireResumedAt(t, newest, cp)
		err = j.checkpoint(rand.New(rand.NewPCG(1, 1)))
	}
	if err = errors.Join(err, j.close(nil)); err != nil {
		require.ErrorIs(t, err, store.ErrCorrupt)
	}
	after := must(readState(path))(t)
	for name, value := range want {
		if strings.Contains(name, "/key-") && readable[name] == value && after[name] != value {
			require.Equal(t, value, after[name], name)
		}
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestDamage(t *testing.T) {
	dir, outcomes, harms := t.TempDir(), tally{}, tally{}
	var file []byte
	var want state
	var newest int
	var mostMemory uint64
	for run := range runs(40, 10_000) {
		path := filepath.Join(emptied(t, dir), "run.db")
		if run%250 == 0 {
			// Every other store is as a kill just after its last commit would leave it.
			ref, j := referenceOf(t, *seed+uint64(run/500)), &job{path: path}
			for i := range len(ref.steps) - run/250%2 {
				require.NoError(t, ref.run(j, i))
			}
			file, want = must(os.ReadFile(path))(t), ref.states[len(ref.steps)]
			require.NoError(t, j.close(nil))
			newest = must(store.Verify(t.Context(), path, nil))(t).Checkpoint
		}
		how, harmed := harm(file, rand.New(rand.NewPCG(*seed, uint64(run))))
		require.NoError(t, os.WriteFile(path, harmed, 0o600))
		harms[how]++
		watchdog := time.AfterFunc(timeCap, func() { panic(fmt.Sprintf("run %d hangs", run)) })
		before := allocated()
		func() {
			defer func() {
				if watchdog.Stop(); t.Failed() {
					t.Logf("in run %d, with %s", run, how)
				}
			}()
			got := must(readState(path))(t)
			damaged := requireRightOrCorrupt(t, want, got)
			_, err := store.Verify(t.Context(), path, nil)
			if err != nil || damaged {
				require.ErrorIs(t, err, store.ErrCorrupt)
			}
			switch {
			case err == nil:
				outcomes["right data, nothing in use was hit"]++
			case damaged:
				outcomes["ErrCorrupt"]++
			default:
				outcomes["right data, and verify reports it"]++
			}
			if err != nil && !requireSalvage(t, path, how, want, got) {
				outcomes["(salvaged with no loss)"]++
			}
			requireSafeWrites(t, path, want, got, newest)
		}()
		mostMemory = max(mostMemory, allocated()-before)
		require.Less(t, mostMemory, uint64(memoryCap), "run %d", run)
	}
	t.Logf("%v\n%v\nat most %d MiB allocated in a run", harms, outcomes, mostMemory>>20)
}
