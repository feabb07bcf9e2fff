package histories

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

// interruptible returns a context that, now and then, ends when a transfer first reports its progress.
func (m *machine) interruptible() (context.Context, func(done, total int64)) {
	if !m.oneIn(10) {
		return m.Context(), nil
	}
	m.note("the next call is interrupted")
	ctx, interrupt := context.WithCancel(m.Context())
	m.Cleanup(interrupt)
	return ctx, func(int64, int64) { interrupt() }
}

// lookAtRemote reads what a new machine would pull.
func (m *machine) lookAtRemote() state {
	path := filepath.Join(filepath.Dir(m.path), "look.db")
	defer os.Remove(path)
	if _, err := m.remote.Pull(m.Context(), path, nil); !errors.Is(err, store.ErrNotFound) {
		require.NoError(m, err)
	}
	return m.look(path)
}

// inherit gives a state that a transfer has made the outlook of the source or destination whose run it has.
func (m *machine) inherit(after *state, from ...state) {
	var outlooks []outlook
	for _, s := range from {
		if after.sameRun(s) {
			outlooks = append(outlooks, s.outlook)
		}
	}
	if outlooks == nil || after.head.equal(after.base().run) {
		outlooks = append(outlooks, after.trainedOutlook())
	}
	after.outlook = outlooks[0]
	for _, o := range outlooks {
		if !o.run.equal(after.outlook.run) || o.ahead != after.outlook.ahead || o.blind != after.outlook.blind {
			m.Skip("two copies have reached one run state by different calls, so the model cannot tell whose was kept")
		}
	}
}

// pushAndSettle begins a push while a checkpoint may be pending, and then lets that end.
func (m *machine) pushAndSettle(ctx context.Context, st *store.Store, o *remote.PushOptions) (result remote.Transfer, err error) {
	var pushing sync.WaitGroup
	pushing.Go(func() { result, err = m.remote.Push(ctx, st, o) })
	if m.program != nil && m.pending != nil {
		time.Sleep(time.Millisecond) // for a push that does not wait to get ahead
		m.settle()
	}
	pushing.Wait()
	if errors.Is(err, errInterrupted) { // it was the first to learn of the checkpoint's failure
		return m.remote.Push(ctx, st, o)
	}
	return result, err
}

// requireSameLine checks a push that brings no checkpoint or rollback: the next trainer has the same model, and all that was prepared.
func (m *machine) requireSameLine(before, after state) {
	require.Equal(m, before.base().model, after.base().model, "a push of no new checkpoint rewinds the remote")
	if before.base().id == 0 {
		return
	}
	resumed := after.outlook.run.samples()
	require.Subset(m, resumed, m.notDropped(before.outlook.run), "a push undoes the remote's preparation")
	known := before.samples()
	for _, sample := range m.notDropped(m.saved.outlook.run) {
		require.True(m, known[sample] || slices.Contains(resumed, sample), "a push undoes the store's preparation: %d", sample)
	}
}

func (m *machine) push() {
	var st *store.Store
	if m.program != nil {
		st = m.st
	} else {
		st = must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
		defer st.Close()
	}
	ctx, progress := m.interruptible()
	force := m.oneIn(15)
	result, err := m.pushAndSettle(ctx, st, &remote.PushOptions{Force: force, Progress: progress})
	m.note("push, force %v: changed %v, error %v", force, result.Changed, err)
	if m.pushes > 0 && m.oneIn(8) {
		m.note("prune")
		must(m.remote.Prune(m.Context()))(m)
	}
	before, after := m.pushed, m.lookAtRemote()
	if err != nil || !result.Changed {
		require.Equal(m, before.checkpoints, after.checkpoints, "a push that did nothing changes the remote")
		m.requireRun("a push that did nothing changes the remote", before.head, after.head)
	}
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			require.ErrorIs(m, err, remote.ErrConflict)
			require.True(m, m.syncedAt != m.pushes || m.withoutRun || m.byName && m.changedSamples, "a push is refused, though nobody else has pushed")
		}
		return
	}
	m.applyRetention(m.saved, after)
	m.applyRetention(before, after)
	m.requireKept("a push, of the store's,", m.saved, after, state{})
	// The remote's run state is set aside by the push, and expires at once if enough checkpoints have followed.
	if added := count(func(c checkpoint) bool { return c.counted() && !before.has(c) }, m.saved); after.keep > 0 && added >= after.keep {
		m.release(before.head)
	}
	if !force {
		m.requireKept("a push, of the remote's,", before, after, state{})
	}
	for _, c := range after.checkpoints {
		// A partial pull's checkpoints meet the remote's under the retention of the push.
		if made := m.models[c.model]; !before.has(c) && made.keep > 0 && (after.keep < 0 || after.keep > made.keep) {
			m.models[c.model] = model{made.parent, after.keep}
		}
	}
	m.requireRetention(after)
	if m.saved.keep != m.syncedKeep {
		require.Equal(m, m.saved.keep, after.keep, "a push leaves out a change of retention")
	} else if !force && m.pushes > 0 && m.syncedAt >= m.forcedAt { // a forced push may have gone back to this store's past
		require.Equal(m, before.keep, after.keep, "a push undoes a change of retention")
	}
	m.syncedKeep = m.saved.keep
	after.outlook = before.outlook
	if result.Changed {
		m.inherit(&after, m.saved, before)
	}
	isNew := func(c checkpoint) bool { return !before.has(c) && (after.has(c) || !m.dropped[c.identity]) }
	movesLine := count(func(c checkpoint) bool { return isNew(c) && c.choosesModel() }, m.saved) > 0
	if base := m.saved.base(); base.id != 0 && isNew(base) && !m.byName {
		require.Equal(m, base, after.base(), "the remote does not resume from the checkpoint that was pushed")
	}
	if !force && (!movesLine || m.byName) && m.pushes > 0 {
		m.requireSameLine(before, after)
	}
	if !result.Changed {
		return
	}
	m.pushed = after
	m.pushes++
	m.syncedAt, m.changed = m.pushes, m.program != nil
	if force {
		m.forcedAt = m.pushes
	}
}

// choosePull returns options of any kind, and the checkpoint that they name, if any.
func (m *machine) choosePull() (o remote.PullOptions, named checkpoint) {
	o.Force = m.oneIn(10)
	switch m.IntN(7) {
	case 0:
		o.Datasets = true
	case 1:
		o.Only = []string{pick(m.world, slices.Concat(m.pushed.datasets, []string{trainingSet, reservoirNames[0]})...)}
	case 2, 3:
		o.Checkpoint = "latest"
	case 4:
		o.Checkpoint, named = m.chooseCheckpoint()
	}
	return o, named
}

// chooseCheckpoint returns one of the remote's with its name or id, if it has any.
func (m *machine) chooseCheckpoint() (string, checkpoint) {
	if len(m.pushed.checkpoints) == 0 {
		return "", checkpoint{}
	}
	c := pick(m.world, m.pushed.checkpoints...)
	return cmp.Or(c.name, fmt.Sprint(c.id)), c
}

func (m *machine) pull() { m.pullWith(m.choosePull()) }

func (m *machine) pullWith(o remote.PullOptions, named checkpoint) {
	var ctx context.Context
	ctx, o.Progress = m.interruptible()
	result, err := m.remote.Pull(ctx, m.path, &o)
	m.note("pull datasets %v, only %v, checkpoint %q, force %v: ahead %v, error %v", o.Datasets, o.Only, o.Checkpoint, o.Force, result.Ahead, err)
	require.Equal(m, m.pushes == 0, errors.Is(err, store.ErrNotFound), "a pull is wrong about whether anything was pushed")
	if err != nil || result.Ahead {
		m.requireUnchanged("a pull that did nothing")
	}
	whole := !o.Datasets && o.Only == nil && o.Checkpoint == ""
	ownWork := m.exists && (m.changed || m.syncedAt < m.forcedAt)
	if errors.Is(err, remote.ErrConflict) && (whole || o.Checkpoint != "") || result.Ahead {
		require.True(m, ownWork && !o.Force, "a pull is refused, though the store has no work of its own")
	}
	if err != nil {
		expected := []error{context.Canceled, remote.ErrConflict, store.ErrNotFound}
		if named.origin == store.OriginAutomatic || o.Only != nil {
			expected = append(expected, store.ErrInvalid)
		}
		require.True(m, slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }), "a pull fails: %v", err)
		return
	}

	before, after := m.saved, m.look(m.path)
	m.inherit(&after, m.pushed, before)
	if !o.Force {
		m.requireKept("a pull", before, after, m.pushed)
		require.True(m, before.keep == m.syncedKeep || after.keep == before.keep, "a pull undoes a change of retention")
	}
	if o.Only == nil {
		require.Subset(m, after.datasets, m.pushed.datasets, "a pull leaves out a dataset")
	} else if o.Only[0] != reservoirNames[0] {
		require.Subset(m, after.datasets, o.Only, "a pull leaves out a dataset")
	}
	switch {
	case named.id != 0:
		require.Equal(m, named, after.base(), "a pull gives another checkpoint than was asked for")
	case whole || o.Checkpoint != "":
		m.requireLatest(after, whole, result.Ahead)
	case o.Force || before.base().model == 0:
	case m.syncedAt == m.pushes:
		require.Equal(m, before.base().model, after.base().model, "a pull of data moves the run")
		m.requireRun("a pull of data moves the run", before.outlook.run, after.outlook.run)
	default:
		require.Contains(m, []int{before.base().model, m.pushed.base().model}, after.base().model, "a pull of data rewinds the run")
	}
	if !result.Ahead {
		m.withoutRun = !whole && o.Checkpoint == "" && (m.withoutRun || before.base().model == 0)
		m.syncedAt, m.changed, m.syncedKeep = m.pushes, false, after.keep
		if whole || o.Checkpoint != "" {
			m.byName, m.changedSamples = named.id != 0, false
		}
	}
	m.saved, m.exists = after, true
}

// requireLatest checks a pull after which the store must resume as the remote would, unless it is ahead.
func (m *machine) requireLatest(after state, whole, ahead bool) {
	if whole {
		m.requireKept("a whole pull, of the remote's,", m.pushed, after, state{})
	}
	if ahead {
		if newest := m.pushed.base(); !newest.start() && newest.origin != store.OriginAmend { // which Resume makes again
			require.GreaterOrEqual(m, after.base().id, newest.id, "a pull leaves the store behind")
		}
		return
	}
	require.Equal(m, m.pushed.base().model, after.base().model, "a pull gives another model than the latest")
	m.requireRun("a pull gives another run state than the latest", m.pushed.outlook.run, after.outlook.run)
}
