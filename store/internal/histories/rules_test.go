package histories

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

const (
	defaultKeep = 5
	keptCopies  = 5 // rollbacks and amendments
)

// A model is what the test knows of a checkpoint that it made.
type model struct {
	parent int // the model that it was trained from
	keep   int // of its store, then
}

// ledTo reports whether a model is the later one, or one that it was trained from.
func (w *world) ledTo(earlier, later int) bool {
	for later > earlier {
		later = w.models[later].parent
	}
	return later == earlier
}

// count returns how many different checkpoints of the states pass a test.
func count(test func(checkpoint) bool, states ...state) int {
	passed := map[identity]bool{}
	for _, s := range states {
		for _, c := range s.checkpoints {
			if test(c) {
				passed[c.identity] = true
			}
		}
	}
	return len(passed)
}

// expired reports whether retention lets a checkpoint go, and its samples with it.
func (m *machine) expired(c checkpoint, before, after state) bool {
	followed := count(func(other checkpoint) bool { return other.counted() && other.id > c.id }, before, after, m.pushed, m.saved)
	switch {
	case c.name != "" || after.keep < 0:
		return false
	case c.counted() && (c.model == 0 || !m.ledTo(c.model, after.base().model)):
		return count(checkpoint.counted, after) >= after.keep
	}
	return followed >= after.keep
}

// superseded reports whether a checkpoint may go without retention, provided that its samples are kept elsewhere.
func superseded(c checkpoint, after state) bool {
	isCopy := func(c checkpoint) bool { return c.origin == store.OriginRollback || c.origin == store.OriginAmend }
	if isCopy(c) && count(isCopy, after) >= keptCopies {
		return true
	}
	// Resume makes the others, and makes them again in another copy of the store.
	return c.origin == store.OriginAutomatic || c.origin == store.OriginAmend || c.start()
}

// applyRetention notes the checkpoints that have gone by retention, and their samples.
func (m *machine) applyRetention(before, after state) {
	for _, c := range before.checkpoints {
		if !after.has(c) && m.expired(c, before, after) {
			m.dropped[c.identity] = true
			m.release(c.run)
		}
	}
}

// requireKept fails unless all that before had is in after or in elsewhere, or was dropped by a stated rule.
func (m *machine) requireKept(what string, before, after, elsewhere state) {
	for _, c := range before.checkpoints {
		if !after.has(c) && !elsewhere.has(c) && !m.dropped[c.identity] {
			require.True(m, superseded(c, after), "%s loses a checkpoint: %+v", what, c)
			m.dropped[c.identity] = true
		}
	}
	here, there := after.samples(), elsewhere.samples()
	for sample := range before.samples() {
		require.True(m, here[sample] || there[sample] || m.droppedSamples[sample], "%s loses a sample: %d", what, sample)
	}
	require.Subset(m, slices.Concat(after.datasets, elsewhere.datasets), before.datasets, "%s loses a dataset", what)
}

func (w *world) release(r run) {
	for _, sample := range r.samples() {
		w.droppedSamples[sample] = true
	}
}

func (w *world) notDropped(r run) []int {
	return slices.DeleteFunc(r.samples(), func(sample int) bool { return w.droppedSamples[sample] })
}

// requireRetention fails if there are more checkpoints than were to be kept, now or when the newest was made.
func (w *world) requireRetention(s state) {
	for _, c := range slices.Backward(s.checkpoints) {
		if c.origin != store.OriginCheckpoint || c.model == 0 {
			continue
		}
		if then := w.models[c.model].keep; then > 0 && s.keep > 0 {
			require.LessOrEqual(w, count(checkpoint.counted, s), max(then, s.keep), "retention does not hold")
		}
		return
	}
}

// prepared returns the outlook once a program that is not training has saved its run state.
func (p *program) prepared(saved state) outlook {
	base, last, o := saved.base(), saved.head, saved.outlook
	if p.restarted {
		last.position = position{p.live.seed, 0}
		o.run.position = last.position
	}
	if last.seed != 0 && last.seed != p.live.seed { // it was opened as the checkpoint has it
		last.position = base.run.position
	}
	p.moved = p.moved || p.live.step != last.step
	if p.live.prompts != last.prompts {
		o.run.prompts = p.live.prompts
	}
	for i, now := range p.live.buffers {
		switch kept := &o.run.buffers[i]; {
		case !slices.Equal(now.samples, last.buffers[i].samples):
			o.ahead = o.ahead || !kept.equal(last.buffers[i])
			p.filled = p.filled || p.inBase[i]
			*kept = now
		case now.capacity != last.buffers[i].capacity && kept.samples != nil:
			kept.capacity = now.capacity
		}
	}
	if p.moved && p.filled && base.model != 0 {
		o.ahead, o.blind = true, true
	}
	return o
}
