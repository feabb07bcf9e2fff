package histories

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

var errInterrupted = errors.New("interrupted")

// A blobEnd makes a blob's reader wait until the test lets it finish, or interrupts it.
type blobEnd chan error

func (b blobEnd) finish()                  { b <- io.EOF }
func (b blobEnd) interrupt()               { b <- errInterrupted }
func (b blobEnd) Read([]byte) (int, error) { return 0, <-b }

// A pending checkpoint has been called for, with the run state of that instant.
type pending struct {
	options store.CheckpointOptions
	blob    blobEnd
	run     run
	// result waits for the checkpoint.
	result func() (*store.Checkpoint, error)
}

func (m *machine) newPending() *pending {
	m.settle()
	p := &pending{options: store.CheckpointOptions{Step: m.number()}, blob: make(blobEnd, 1), run: m.live}
	p.options.Blobs = map[string]io.Reader{"model": io.MultiReader(bytes.NewReader(encode(p.options.Step)), p.blob)}
	if m.oneIn(10) {
		p.options.Name = fmt.Sprint("best", p.options.Step)
	}
	return p
}

func (m *machine) checkpoint() {
	p := m.newPending()
	p.result = func() (*store.Checkpoint, error) { return m.st.Checkpoint(p.options) }
	m.pending = p
	m.settle()
}

func (m *machine) checkpointInBackground() {
	p := m.newPending()
	m.note("begin model %d in the background", p.options.Step)
	p.result = must(m.st.BackgroundCheckpoint(p.options))(m).Result
	m.pending = p
}

// settle lets the pending checkpoint finish, or interrupts it.
func (m *machine) settle() {
	p := m.pending
	if p == nil {
		return
	}
	m.pending = nil
	if m.oneIn(8) {
		m.note("checkpoint of model %d, interrupted", p.options.Step)
		p.blob.interrupt()
		_, err := p.result()
		require.ErrorIs(m, err, errInterrupted)
		m.requireUnchanged("an interrupted checkpoint")
		return
	}
	p.blob.finish()
	cp := must(p.result())(m)
	m.note("checkpoint %d of model %d %s", cp.ID, p.options.Step, p.options.Name)
	m.models[p.options.Step] = model{parent: m.saved.base().model, keep: m.keep}
	m.arrive("a checkpoint", cp, p.options.Step, p.run)
	m.requireRetention(m.saved)
	m.training, m.byName = true, false
}

// arrive checks a call that has made a checkpoint the saved run state, and the one to resume from.
func (m *machine) arrive(what string, cp *store.Checkpoint, wantModel int, want run) {
	before, after := m.saved, m.look(m.path)
	base := after.base()
	require.Equal(m, cp.ID, base.id, "%s returns another checkpoint than the newest", what)
	require.Equal(m, wantModel, base.model, "%s gives another model", what)
	m.requireRun(what+" gives a run state that is not the model's", want, base.run)
	m.requireRun(what+" saves another run state", want, after.head)
	if m.keep != after.keep {
		// A call that had nothing to save need not store a new retention.
		require.Equal(m, before.checkpoints, after.checkpoints, "%s changes the retention", what)
	}
	m.applyRetention(before, after)
	m.requireKept(what, before, after, state{})
	after.outlook = outlook{run: base.run}
	m.saved, m.moved, m.filled = after, false, false
}

// goBack is arrive for a call that undoes work, and must say which checkpoint keeps it.
func (m *machine) goBack(what string, cp *store.Checkpoint, wantModel int, want run) {
	before := m.saved
	m.arrive(what, cp, wantModel, want)
	kept := slices.Concat(m.saved.head.samples(), before.base().run.samples())
	if cp.SetAside != nil {
		m.note("%v", cp.SetAside)
		kept = m.saved.byID(cp.SetAside.Checkpoint).run.samples()
	}
	require.Subset(m, kept, m.notDropped(before.head), "%s does not say what it set aside", what)
	m.live = m.saved.head
	if m.loader != nil {
		m.live.seed = m.loader.Spec().Seed
	}
}

// clashes reports whether the open loader has other settings than a run state's, which it then cannot follow.
func (m *machine) clashes(with run) bool {
	return m.loader != nil && with.seed != 0 && with.seed != m.live.seed
}

// mustRefuse reports whether what was prepared cannot be kept without being ahead of a model.
func (m *machine) mustRefuse() bool { return m.saved.outlook.ahead && m.saved.base().model != 0 }

func (m *machine) requireRefused(what string, err error) {
	m.note("refused: %v", err)
	require.ErrorIs(m, err, store.ErrMismatch, "%s is not refused", what)
	m.requireUnchanged("a refusal")
}

func (m *machine) resume() {
	m.expectFlush()
	m.note("resume")
	base, want := m.saved.base(), m.saved.outlook.run
	cp, err := m.st.Resume()
	if m.mustRefuse() {
		m.requireRefused("a resume ahead of the model", err)
		if m.oneIn(2) {
			m.rollBackTo(base)
			return
		}
		if m.saved.outlook.blind {
			want.position = m.saved.head.position
		}
		m.note("resume ahead")
		cp, err = m.st.ResumeAhead()
	}
	if m.clashes(want) {
		m.requireRefused("a resume with other settings", err)
		return
	}
	require.NoError(m, err, "a resume fails")
	m.goBack("a resume", cp, base.model, want)
	m.training = true
}

func (m *machine) rollback() {
	m.settle()
	if len(m.saved.checkpoints) > 0 {
		m.rollBackTo(pick(m.world, m.saved.checkpoints...))
	}
}

func (m *machine) rollBackTo(to checkpoint) {
	m.expectFlush()
	m.note("roll back to %d", to.id)
	cp, err := m.st.Rollback(to.id)
	if m.clashes(to.run) {
		m.requireRefused("a rollback to other settings", err)
		return
	}
	require.NoError(m, err, "a rollback fails")
	m.goBack("a rollback", cp, to.model, to.run)
	m.training, m.byName = true, false
}

// amend fills a reservoir as the command does.
func (m *machine) amend() {
	if m.training || m.pending != nil || m.saved.base().id == 0 {
		return
	}
	m.expectFlush()
	base, want, interrupted := m.saved.base(), m.saved.outlook.run, m.oneIn(4)
	if m.mustRefuse() || m.clashes(want) {
		_, err := m.st.Amend(func() error { return nil })
		m.requireRefused("an amendment", err)
		return
	}
	m.note("amend, interrupted %v", interrupted)
	cp, err := m.st.Amend(func() error {
		if interrupted {
			return errInterrupted
		}
		m.live = want
		m.fill()
		return nil
	})
	if interrupted {
		require.ErrorIs(m, err, errInterrupted)
		m.requireUnchanged("an interrupted amendment")
		return
	}
	require.NoError(m, err)
	m.goBack("an amendment", cp, base.model, m.live)
}
