package histories

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// The trainer's loader, and the one that only collectors read.
const loaderName, promptsName = "main", "prompts"

var reservoirNames = [...]string{"replay", "demos", "recent"}

// recent is the reservoir that fills, and then keeps its newest samples.
const recent = 2

type reservoir = store.Reservoir[[]byte]

// A buffer is a reservoir's contents. Each sample is a number that is used once, and they are in order.
// A missing or empty reservoir is the zero buffer.
type buffer struct {
	capacity int
	samples  []int
}

// A position has seed 0 if there is no loader.
type position struct {
	seed uint64
	step int
}

// A run is a run state. Its slices are never changed in place.
type run struct {
	position
	prompts int // the step of the collectors' loader
	buffers [len(reservoirNames)]buffer
}

func (b buffer) equal(other buffer) bool {
	return b.capacity == other.capacity && slices.Equal(b.samples, other.samples)
}

// equal takes a missing loader for any loader at step 0.
func (r run) equal(other run) bool {
	sameOrder := r.seed == other.seed || r.seed == 0 || other.seed == 0
	return sameOrder && r.step == other.step && r.prompts == other.prompts && slices.EqualFunc(r.buffers[:], other.buffers[:], buffer.equal)
}

func (r run) samples() (all []int) {
	for _, b := range r.buffers {
		all = append(all, b.samples...)
	}
	return all
}

// An identity tells apart the checkpoints of all stores, which give out the same ids.
type identity struct {
	id   int
	time int64
}

type checkpoint struct {
	identity
	origin store.Origin
	name   string
	model  int // its step and its blob; 0 for none
	run    run
}

func (c checkpoint) counted() bool { return c.origin == store.OriginCheckpoint && c.name == "" }

func (c checkpoint) choosesModel() bool {
	return c.origin == store.OriginCheckpoint || c.origin == store.OriginRollback
}

// start reports whether it is the checkpoint with which a first Resume starts a run.
func (c checkpoint) start() bool { return c.counted() && c.model == 0 }

// An outlook says what Resume must do.
type outlook struct {
	// run is the newest checkpoint's, with what was prepared since.
	run run
	// ahead says that it has samples which were drawn from training after that checkpoint.
	ahead bool
	// blind says that the training was by a program which had not resumed, and whose position goes with the samples.
	blind bool
}

// A state is what a store or the remote has saved.
type state struct {
	datasets    []string
	head        run
	checkpoints []checkpoint
	keep        int
	outlook     outlook // the model's alone
}

// base returns the checkpoint that Resume starts from, which is zero if there is none.
func (s state) base() checkpoint {
	for _, c := range slices.Backward(s.checkpoints) {
		if c.origin != store.OriginAutomatic {
			return c
		}
	}
	return checkpoint{}
}

func (s state) has(c checkpoint) bool {
	return slices.ContainsFunc(s.checkpoints, func(other checkpoint) bool { return other.identity == c.identity })
}

func (s state) byID(id int) checkpoint {
	for _, c := range s.checkpoints {
		if c.id == id {
			return c
		}
	}
	return checkpoint{}
}

func (s state) sameRun(other state) bool {
	return s.base().identity == other.base().identity && s.head.equal(other.head)
}

// trainedOutlook is the outlook if nothing was prepared.
func (s state) trainedOutlook() outlook {
	if base := s.base(); base.id != 0 {
		return outlook{run: base.run}
	}
	return outlook{run: s.head}
}

func (s state) samples() map[int]bool {
	held := map[int]bool{}
	for _, c := range append([]checkpoint{{run: s.head}}, s.checkpoints...) {
		for _, sample := range c.run.samples() {
			held[sample] = true
		}
	}
	return held
}

// look reads all that the store at path has saved, beside its writer if it has one.
func (w *world) look(path string) (s state) {
	st, err := store.Open(path, &store.Options{ReadOnly: true})
	if errors.Is(err, store.ErrNotFound) {
		return state{keep: defaultKeep}
	}
	require.NoError(w, err)
	defer st.Close()
	s.keep = st.Keep()
	for _, o := range must(st.List())(w) {
		if o.Kind == store.KindDataset {
			s.datasets = append(s.datasets, o.Name)
		}
	}
	if saved, err := st.LoaderState(loaderName); err == nil {
		s.head.position = w.positionOf(saved)
	}
	if saved, err := st.LoaderState(promptsName); err == nil {
		s.head.prompts = saved.Position.Step
	}
	for i, name := range reservoirNames {
		s.head.buffers[i] = w.bufferOf(store.OpenReservoir(st, name, codec.Bytes{}, store.ReservoirOptions{}))
	}
	for _, cp := range st.Checkpoints() {
		s.checkpoints = append(s.checkpoints, w.read(cp))
	}
	return s
}

// read reads a checkpoint, which must be as it was wherever it has been seen before.
func (w *world) read(cp *store.Checkpoint) checkpoint {
	c := checkpoint{identity: identity{cp.ID, cp.Time.UnixNano()}, origin: cp.Origin, name: cp.Name, model: cp.Step}
	loaders := must(cp.Loaders())(w)
	c.run.prompts = loaders[promptsName].Position.Step
	if saved, ok := loaders[loaderName]; ok {
		c.run.position = w.positionOf(saved)
	}
	for i, name := range reservoirNames {
		c.run.buffers[i] = w.bufferOf(store.OpenReservoirAt(cp, name, codec.Bytes{}))
	}
	if c.model != 0 && c.origin != store.OriginAutomatic {
		blob, err := cp.Blob("model")
		require.NoError(w, err, "a checkpoint has lost its model")
		require.Equal(w, encode(c.model), must(io.ReadAll(blob))(w), "a checkpoint has another step's model")
	}
	if first, ok := w.seen[c.identity]; ok {
		require.Equal(w, first, c, "a checkpoint has changed")
	}
	w.seen[c.identity] = c
	return c
}

func (w *world) positionOf(saved store.LoaderState) position {
	var spec sampler.Spec
	require.NoError(w, json.Unmarshal(saved.Spec, &spec))
	return position{spec.Seed, saved.Position.Step}
}

func (w *world) bufferOf(r *reservoir, err error) (b buffer) {
	if errors.Is(err, store.ErrNotFound) {
		return b
	}
	require.NoError(w, err)
	for sample, err := range r.All() {
		require.NoError(w, err)
		b.samples = append(b.samples, must(strconv.Atoi(string(sample)))(w))
		b.capacity = r.Stats().Capacity
	}
	slices.Sort(b.samples)
	return b
}

func encode(n int) []byte { return []byte(strconv.Itoa(n)) }
