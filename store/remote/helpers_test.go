package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/internal/storetest/offline"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func TestMain(m *testing.M) { offline.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// useServer points the environment at the S3 server of .ci/seaweedfs, and returns an unused URL.
func useServer(t *testing.T) string {
	endpoint := os.Getenv("SAMPLESTORE_S3_ENDPOINT")
	if endpoint == "" {
		t.Skip("there is no S3 server; run under .ci/seaweedfs")
	}
	require.True(t, must(netip.ParseAddrPort(strings.TrimPrefix(endpoint, "http://")))(t).Addr().IsLoopback())
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
	t.Setenv("AWS_ACCESS_KEY_ID", os.Getenv("SAMPLESTORE_S3_ACCESS_KEY"))
	t.Setenv("AWS_SECRET_ACCESS_KEY", os.Getenv("SAMPLESTORE_S3_SECRET_KEY"))
	return "s3://" + os.Getenv("SAMPLESTORE_S3_BUCKET") + "/runs/é 1+" + randomID()
}

// openRemote opens a remote whose packs are small enough for small stores to need several.
func openRemote(t testing.TB, url string) *Remote {
	r := must(Open(url, nil))(t)
	r.packSize = 64 << 10
	return r
}

func newFolder(t testing.TB) *Remote { return openRemote(t, filepath.Join(t.TempDir(), "remote")) }

// onEach runs a test on an empty remote of each kind.
func onEach(t *testing.T, test func(*testing.T, *Remote)) {
	t.Run("folder", func(t *testing.T) { test(t, newFolder(t)) })
	t.Run("mock", func(t *testing.T) {
		serve(t, newMockBucket().ServeHTTP)
		test(t, openRemote(t, mockURL))
	})
	t.Run("s3", func(t *testing.T) { test(t, openRemote(t, useServer(t))) })
}

// A hook runs before each request, and may fail it.
type hook func(verb, name string) error

type hooked struct {
	backend
	mu     sync.Mutex
	before hook
}

// with returns another handle to a remote, whose requests pass a hook one at a time.
func with(r *Remote, before hook) *Remote {
	return &Remote{r.url, &hooked{backend: r.objects, before: before}, r.packSize}
}

// at returns a hook that runs an action before the first request of a kind.
func at(verb, prefix string, action func()) hook {
	done := false
	return func(v, name string) error {
		if !done && v == verb && strings.HasPrefix(name, prefix) {
			done = true
			action()
		}
		return nil
	}
}

func (h *hooked) run(verb, name string, request func() error) error {
	h.mu.Lock()
	err := h.before(verb, name)
	h.mu.Unlock()
	if err != nil {
		return err
	}
	return request()
}

func (h *hooked) create(ctx context.Context, name string, data []byte) error {
	return h.run("create", name, func() error { return h.backend.create(ctx, name, data) })
}

func (h *hooked) read(ctx context.Context, name string, offset int, dst []byte) error {
	return h.run("read", name, func() error { return h.backend.read(ctx, name, offset, dst) })
}

func (h *hooked) remove(ctx context.Context, name string) error {
	return h.run("remove", name, func() error { return h.backend.remove(ctx, name) })
}

func (h *hooked) list(ctx context.Context, prefix string) (sizes map[string]int, err error) {
	err = h.run("list", prefix, func() error {
		sizes, err = h.backend.list(ctx, prefix)
		return err
	})
	return sizes, err
}

// A machine has one store file, and opens it for each action.
type machine struct {
	*testing.T
	path string
}

func newMachine(t *testing.T) machine {
	m := machine{t, filepath.Join(t.TempDir(), "run.db")}
	storetest.VerifyAtEnd(t, m.path)
	return m
}

func (m machine) edit(action func(*store.Store)) {
	m.Helper()
	st := must(store.Open(m.path, &store.Options{Keep: 3}))(m)
	defer st.Close()
	action(st)
	require.NoError(m, st.Close())
}

func (m machine) push(r *Remote, o *PushOptions) (Transfer, error) {
	st := must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
	defer st.Close()
	return r.Push(m.Context(), st, o)
}

func (m machine) pull(r *Remote, o *PullOptions) (Transfer, error) {
	return r.Pull(m.Context(), m.path, o)
}

func (m machine) pushed(r *Remote) machine {
	m.Helper()
	must(m.push(r, nil))(m)
	return m
}

func clone(t *testing.T, r *Remote, o *PullOptions) machine {
	t.Helper()
	m := newMachine(t)
	must(m.pull(r, o))(t)
	must(store.Verify(t.Context(), m.path, nil))(t)
	return m
}

func noise(seed string, size int) []byte {
	data := make([]byte, size)
	var key [32]byte
	copy(key[:], seed)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

// add creates a dataset of 1 KiB rows.
func (m machine) add(name string, rows int) machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		w := must(st.CreateDataset(name, nil))(m)
		for i := range rows {
			key := fmt.Sprint(name, i)
			require.NoError(m, w.Append(store.Sequence{Key: key, Data: noise(key, 1024)}))
		}
		require.NoError(m, w.Commit())
	})
	return m
}

func (m machine) remove(name string) machine {
	m.Helper()
	m.edit(func(st *store.Store) { require.NoError(m, st.Remove(name, nil)) })
	return m
}

func openRun(t testing.TB, st *store.Store) (*store.Loader, *store.Reservoir[[]byte]) {
	spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Seed: 7, Epochs: 1 << 20}
	return must(st.Loader("main", must(st.Dataset("train"))(t), spec, nil))(t),
		must(store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: 16, Seed: 7}))(t)
}

// learn takes a batch into the reservoir.
func learn(t testing.TB, st *store.Store) {
	loader, replay := openRun(t, st)
	for batch, err := range loader.Batches(t.Context()) {
		require.NoError(t, err)
		for i := range batch.Len() {
			require.NoError(t, replay.Add(batch.Data(i)))
		}
		break
	}
}

func checkpoint(t testing.TB, st *store.Store, step int) {
	blobs := map[string]io.Reader{"model": bytes.NewReader(noise(fmt.Sprint("model", step), 20<<10))}
	must(st.Checkpoint(store.CheckpointOptions{Step: step, Blobs: blobs}))(t)
}

// train resumes, and takes some steps with a checkpoint after each.
func (m machine) train(steps int) machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		from := must(st.Resume())(m).Step
		for step := from + 1; step <= from+steps; step++ {
			learn(m, st)
			checkpoint(m, st, step)
		}
	})
	return m
}

// trained returns a machine with the datasets train and test, and checkpoints at steps 1 to 3.
func trained(t *testing.T) machine { return newMachine(t).add("train", 300).add("test", 20).train(3) }

// contents reads all of a store, and describes each object and each checkpoint.
func (m machine) contents() map[string]string {
	m.Helper()
	st := must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
	defer st.Close()
	found := map[string]string{}
	digest := func(r *store.Reservoir[[]byte]) string {
		hash := xxh3.New()
		for sample, err := range r.All() {
			_, _ = hash.Write(must(sample, err)(m))
		}
		return fmt.Sprint(r.Seen(), hash.Sum64())
	}
	objects, err := st.List()
	require.NoError(m, err)
	for _, o := range objects {
		switch o.Kind {
		case store.KindDataset:
			hash := xxh3.New()
			for seq, err := range must(st.Dataset(o.Name))(m).All() {
				_, _ = hash.Write(must(seq, err)(m).Data)
			}
			found[o.Name] = fmt.Sprint(hash.Sum64())
		case store.KindReservoir:
			found[o.Name] = digest(must(store.OpenReservoir(st, o.Name, codec.Bytes{}, store.ReservoirOptions{}))(m))
		default:
			found[o.Name] = fmt.Sprint(must(st.LoaderState(o.Name))(m).Position)
		}
	}
	for _, cp := range st.Checkpoints() {
		text := fmt.Sprint(must(cp.Loaders())(m)["main"].Position)
		for name := range must(cp.Blobs())(m) {
			text += fmt.Sprint(" ", xxh3.Hash(must(io.ReadAll(must(cp.Blob(name))(m)))(m)))
		}
		for name := range must(cp.Reservoirs())(m) {
			text += " " + digest(must(store.OpenReservoirAt(cp, name, codec.Bytes{}))(m))
		}
		found[fmt.Sprint(cp.Origin, " at ", cp.Step)] = text
	}
	return found
}

// requireHolds checks that a new pull gives these contents.
func requireHolds(t *testing.T, r *Remote, want map[string]string) {
	t.Helper()
	require.Equal(t, want, clone(t, r, nil).contents())
}

func stored(t *testing.T, r *Remote) (objects, size int) {
	for _, n := range must(r.objects.list(t.Context(), dataFolder))(t) {
		objects, size = objects+1, size+n
	}
	return objects, size
}
