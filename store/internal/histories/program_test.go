package histories

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

const (
	trainingSet    = "train"
	capacity       = 1000 // more than a history adds
	recentCapacity = 3
)

// A program has a store open. It opens the loader and each reservoir when it first needs them.
type program struct {
	st         *store.Store
	loader     *store.Loader
	reservoirs [len(reservoirNames)]*reservoir
	pending    *pending

	live     run
	keep     int
	training bool
	// restarted is since the last save. moved and filled are of the newest checkpoint's loader and reservoirs.
	restarted, moved, filled bool
	inBase                   [len(reservoirNames)]bool
}

func (m *machine) open() {
	m.openWith(pick(m.world, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, -1))
	if m.oneIn(3) {
		m.openLoader()
		m.openReservoir(0)
	}
	if m.oneIn(2) {
		m.resume()
	}
}

func (m *machine) openWith(keep int) {
	m.note("open, keep %d", keep)
	st := must(store.Open(m.path, &store.Options{Keep: keep}))(m)
	m.program = &program{st: st, live: m.saved.head, keep: cmp.Or(keep, m.saved.keep)}
	m.changed = true
	if !m.exists {
		m.exists, m.syncedAt = true, 0
		m.createDataset(trainingSet)
	}
}

func (m *machine) addDataset() { m.createDataset(fmt.Sprint("set", m.number())) }

func (m *machine) createDataset(name string) {
	m.note("create dataset %s", name)
	writer := must(m.st.CreateDataset(name, nil))(m)
	for row := range 7 {
		require.NoError(m, writer.Append(store.Sequence{Data: encode(row)}))
	}
	require.NoError(m, writer.Commit())
	m.saved.datasets = slices.Sorted(slices.Values(slices.Concat(m.saved.datasets, []string{name})))
	m.saved.keep = m.keep
	m.requireUnchanged("a new dataset")
}

// openLoader is false if a pull has left out the data.
func (m *machine) openLoader() bool {
	if m.loader == nil && slices.Contains(m.saved.datasets, trainingSet) {
		// A script with the checkpoint's settings can start, though training restarted the loader with others.
		base := m.saved.base().run
		undone := base.seed != 0 && base.seed != m.live.seed && base.seed == m.saved.outlook.run.seed
		if undone && m.pending == nil && m.oneIn(2) {
			m.live.position = base.position
		}
		m.note("open the loader with seed %d", m.live.seed)
		m.bind(cmp.Or(m.live.seed, 1), false)
	}
	return m.loader != nil
}

func (m *machine) bind(seed uint64, restart bool) {
	spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 2, Seed: seed}
	m.loader = must(m.st.Loader(loaderName, must(m.st.Dataset(trainingSet))(m), spec, &store.LoaderOptions{Restart: restart}))(m)
	m.live.seed = seed
}

func (m *machine) restart() {
	if !slices.Contains(m.saved.datasets, trainingSet) {
		return
	}
	seed := pick(m.world, cmp.Or(m.live.seed, 1), uint64(1+m.number()))
	m.note("restart with seed %d", seed)
	m.bind(seed, true)
	m.live.step, m.restarted = 0, true
}

func (m *machine) openReservoir(i int) *reservoir {
	if m.reservoirs[i] == nil {
		m.note("open %s", reservoirNames[i])
		var options store.ReservoirOptions
		if _, err := m.st.ReservoirStats(reservoirNames[i]); err != nil {
			options.Capacity = capacity
			if i == recent {
				options = store.ReservoirOptions{Capacity: recentCapacity, Policy: store.Newest}
			}
		}
		m.reservoirs[i] = must(store.OpenReservoir(m.st, reservoirNames[i], codec.Bytes{}, options))(m)
	}
	return m.reservoirs[i]
}

func (m *machine) train() {
	m.consume()
	m.add(0)
	require.NoError(m, m.reservoirs[0].Sample(make([][]byte, 2)))
}

func (m *machine) consume() {
	// If preparation were the first to read it, it would be a collector's loader.
	if !m.openLoader() || !m.training && m.saved.base().run.step == 0 || m.pending != nil && !m.training {
		return
	}
	m.note("take batch %d", m.live.step)
	m.takeBatch(m.loader)
	m.live.step++
}

func (m *machine) takeBatch(from *store.Loader) {
	for _, err := range from.Batches(m.Context()) {
		require.NoError(m, err)
		break
	}
}

func (m *machine) fill() { m.add(m.IntN(len(reservoirNames))) }

func (m *machine) add(i int) {
	r, first, second := m.openReservoir(i), m.number(), m.number()
	m.note("add %d and %d to %s", first, second, reservoirNames[i])
	require.NoError(m, r.AddBatch([][]byte{encode(first), encode(second)}))
	b := &m.live.buffers[i]
	*b = buffer{cmp.Or(b.capacity, r.Stats().Capacity), slices.Concat(b.samples, []int{first, second})}
	if replaced := len(b.samples) - b.capacity; replaced > 0 {
		m.release(run{buffers: [len(reservoirNames)]buffer{{samples: b.samples[:replaced]}}})
		b.samples = b.samples[replaced:]
	}
	m.changedSamples = true
}

// resize is only ever preparation.
func (m *machine) resize() {
	i := m.IntN(recent)
	if m.training || m.pending != nil || m.live.buffers[i].samples == nil {
		return
	}
	r, to := m.openReservoir(i), capacity+m.number()
	ctx, interrupt := context.WithCancel(m.Context())
	defer interrupt()
	if m.oneIn(4) {
		m.note("resize %s, interrupted", reservoirNames[i])
		interrupt()
		require.ErrorIs(m, r.Resize(ctx, to), context.Canceled)
		return
	}
	m.note("resize %s to %d", reservoirNames[i], to)
	require.NoError(m, r.Resize(ctx, to))
	m.live.buffers[i].capacity, m.changedSamples = to, true
}

// checkHandles compares what the program sees with the model.
func (m *machine) checkHandles() {
	if m.program == nil {
		return
	}
	got := m.live
	if m.loader != nil {
		got.position = m.positionOf(m.loader.State())
	}
	for i, r := range m.reservoirs {
		if r != nil {
			got.buffers[i] = m.bufferOf(r, nil)
		}
	}
	m.requireRun("the program sees another run state", m.live, got)
}

func (w *world) requireRun(complaint string, want, got run) {
	require.True(w, want.equal(got), "%s:\nwant %+v\ngot  %+v", complaint, want, got)
}

// expectFlush brings the model to where a call that saves the run state takes it.
func (m *machine) expectFlush() {
	m.settle()
	base := m.saved.base()
	switch {
	case base.id == 0:
		m.saved.outlook = outlook{run: m.live}
	case !m.training:
		stats := must(must(m.st.FindCheckpoint(fmt.Sprint(base.id)))(m).Reservoirs())(m)
		for i, name := range reservoirNames {
			_, m.inBase[i] = stats[name]
		}
		m.saved.outlook = m.prepared(m.saved)
	}
	m.saved.head, m.saved.keep, m.restarted = m.live, m.keep, false
}

func (m *machine) requireUnchanged(what string) {
	now := m.look(m.path)
	m.requireRun(what+" changes the saved run state", m.saved.head, now.head)
	require.Equal(m, m.saved.checkpoints, now.checkpoints, "%s changes the checkpoints", what)
	require.Equal(m, m.saved.datasets, now.datasets, "%s changes the datasets", what)
	require.Equal(m, m.saved.keep, now.keep, "%s changes the retention", what)
}

func (m *machine) flush() {
	m.expectFlush()
	m.note("flush")
	require.NoError(m, m.st.Flush())
	m.requireUnchanged("a flush")
}

func (m *machine) close() {
	m.expectFlush()
	m.note("close")
	require.NoError(m, m.st.Close())
	m.program = nil
	m.requireUnchanged("a close")
	if m.oneIn(2) {
		m.push()
	}
}

// kill ends the program by Abort, or leaves the file as it is at this instant.
func (m *machine) kill() {
	if m.oneIn(2) {
		m.note("abort")
		m.abort()
	} else {
		m.note("kill")
		instant := m.copyOfFile()
		m.abort()
		require.NoError(m, os.WriteFile(m.path, instant, 0o600))
	}
	m.requireUnchanged("a kill")
}

// copyOfFile reads the store until no write has overlapped the reading.
func (m *machine) copyOfFile() []byte {
	var last []byte
	for {
		now := must(os.ReadFile(m.path))(m)
		if slices.Equal(last, now) {
			return now
		}
		last = now
	}
}

func (m *machine) abort() {
	if m.program == nil {
		return
	}
	if m.pending != nil {
		m.pending.blob.interrupt()
	}
	require.NoError(m, m.st.Abort())
	m.program = nil
}

// vanish loses the machine, and what it has not pushed.
func (m *machine) vanish() {
	m.note("vanish")
	require.NoError(m, os.Remove(m.path))
	*m = machine{world: m.world, path: m.path, saved: state{keep: defaultKeep}, syncedKeep: defaultKeep}
}
