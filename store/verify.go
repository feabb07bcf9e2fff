package store

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// Verify checks every checksum of the store at path and every invariant of its format, and reads the files of
// datasets in place. If anything is damaged it returns the report together with ErrCorrupt. It changes nothing,
// works beside a writer as a read-only Open does, and keeps none out.
func Verify(ctx context.Context, path string, options *MaintenanceOptions) (*Report, error) {
	report, err := verify(ctx, path, options.progress())
	if err != nil {
		return nil, aboutFile("verifying", path, err)
	}
	if len(report.Damage) > 0 {
		return report, errs.Corruptf("%s is damaged: %.300s", path, report.Damage[0])
	}
	return report, nil
}

func verify(ctx context.Context, path string, progress blocks.Progress) (*Report, error) {
	file, pages := blocks.Open(path, blocks.Options{ReadOnly: true, Live: true, Yield: true, LockTimeout: defaultLockTimeout})
	var remains blocks.Remains
	if errors.Is(pages, ErrCorrupt) { // what can still be found tells which objects are affected
		var err error
		remains, err = blocks.Scavenge(ctx, path, defaultLockTimeout)
		if errors.Is(err, ErrCorrupt) && !errors.Is(pages, blocks.ErrNotStore) {
			return &Report{Damage: []Damage{broken(invariantPages, "%v", pages)}}, nil
		} else if err != nil {
			return nil, err
		}
		file = remains.File
	} else if pages != nil {
		return nil, pages
	}
	defer file.Close()
	v := newVerifier(ctx, path, file, progress)
	defer v.close()
	v.readSources = true
	var report *Report
	if remains.RootLost {
		report = v.strayState(remains)
	} else {
		report = v.state(file.Root())
	}
	if pages == nil && v.err == nil {
		pages = file.CheckPages(2 * time.Second)
	}
	if report.PagesUnchecked = errors.Is(pages, blocks.ErrBusy); !report.PagesUnchecked && v.damaged(pages) {
		report.Damage = slices.Insert(report.Damage, 0, broken(invariantPages, "%v", pages))
	}
	report.Damage = append(report.Damage, v.leaves...)
	return report, v.err
}

// A verifier checks the blocks and objects of a file, each once. Its methods return the damage
// that they find. Any other failure is kept in err, after which their results mean nothing.
type verifier struct {
	ctx         context.Context
	store       *Store // of no state, for opening datasets
	file        *blocks.File
	readSources bool // of datasets in place
	err         error

	progress    blocks.Progress
	done, total int64

	blocks  map[blocks.Ref]*Damage // nil if intact
	objects map[blocks.Ref][]Damage
	leaves  []Damage // to the pages that blocks start in
	workers []worker
	audits  func() map[blocks.Ref]error // waits for the results of auditReservoirs
}

// A worker is the scratch space of one goroutine.
type worker struct {
	batch    Batch
	unsigned []uint32
	signed   []int32
	_        cpu.CacheLinePad
}

// inParallel calls work for each number below n, on all cores.
func (v *verifier) inParallel(n int, work func(worker, i int)) {
	var next atomic.Int64
	loop := func(worker int) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			work(worker, i)
		}
	}
	var others sync.WaitGroup
	for worker := 1; worker < min(len(v.workers), n); worker++ {
		others.Go(func() { loop(worker) })
	}
	loop(0)
	others.Wait()
}

func newVerifier(ctx context.Context, path string, file *blocks.File, progress blocks.Progress) *verifier {
	return &verifier{
		ctx: ctx, store: storeOn(path, file), file: file, progress: progress,
		blocks: map[blocks.Ref]*Damage{}, objects: map[blocks.Ref][]Damage{},
		workers: make([]worker, min(runtime.GOMAXPROCS(0), 8)), audits: func() map[blocks.Ref]error { return nil },
	}
}

func (v *verifier) close() {
	for i := range v.workers {
		v.workers[i].batch.Release()
	}
	v.store.sourceFiles.close()
}

// damaged reports whether err is damage, and keeps it if it is another failure.
func (v *verifier) damaged(err error) bool {
	if err != nil && !errors.Is(err, ErrCorrupt) {
		v.err = cmp.Or(v.err, err)
		return false
	}
	return err != nil
}

// once returns the damage of the object with this manifest, which check finds the first time.
func (v *verifier) once(ref blocks.Ref, check func() []Damage) []Damage {
	damage, ok := v.objects[ref]
	if !ok && !ref.IsZero() && v.err == nil {
		damage = check()
		v.objects[ref] = damage
	}
	return damage
}

// waveSize is how many bytes of blocks are checked while the next are read from the disk.
const waveSize = 16 << 20

// sweep checks the hashes of blocks, on all cores. Just before each it
// calls inspect, if set, which may return only a failure. Around each wave of blocks it calls around, if set.
func (v *verifier) sweep(refs blocks.Refs, inspect func(worker, i int) error, around func(from, to int, wave func())) {
	end := func(from int) int {
		for size := 0; from < len(refs) && size < waveSize; from++ {
			size += max(int(refs[from].Size), 64<<10)
		}
		return from
	}
	var ahead sync.WaitGroup
	defer ahead.Wait()
	v.file.PreloadIfCold(refs[:end(0)]...)
	for from, to := 0, end(0); from < len(refs) && v.err == nil; from, to = to, end(to) {
		if ahead.Wait(); to < len(refs) {
			ahead.Go(func() { v.file.PreloadIfCold(refs[to:end(to)]...) })
		}
		wave := func() { v.wave(refs, from, to, inspect) }
		if around == nil {
			wave()
		} else {
			around(from, to, wave)
		}
	}
}

func (v *verifier) wave(refs blocks.Refs, from, to int, inspect func(worker, i int) error) {
	results := make([]struct{ hash, leaf, inspection error }, to-from)
	v.inParallel(len(results), func(worker, i int) {
		r := &results[i]
		if inspect != nil { // first, since a check of records hides the wait for memory and the hash does not
			r.inspection = inspect(worker, from+i)
		}
		r.leaf, r.hash = v.file.CheckLoaded(refs[from+i])
	})
	for i, r := range results {
		v.err = cmp.Or(v.err, r.inspection, v.ctx.Err())
		ref := refs[from+i]
		if _, known := v.blocks[ref]; known {
			continue
		}
		v.blocks[ref], v.done = nil, v.done+int64(ref.Size)
		switch {
		case v.damaged(r.hash) && v.file.Has(ref):
			v.blocks[ref] = new(broken(invariantHashes, "%v", r.hash))
		case r.hash != nil:
			v.blocks[ref] = new(broken(invariantPresence, "%v", r.hash))
		case v.damaged(r.leaf):
			v.leaves = append(v.leaves, broken(invariantPages, "%v", r.leaf))
		}
	}
	if v.progress != nil {
		v.progress(v.done, max(v.done, v.total))
	}
}

// check returns the damage to some blocks, and says what they hold.
func (v *verifier) check(what string, refs ...blocks.Ref) (damage []Damage) {
	v.sweep(slices.DeleteFunc(slices.Clone(refs), func(ref blocks.Ref) bool {
		_, known := v.blocks[ref]
		return known || ref.IsZero()
	}), nil, nil)
	for _, ref := range refs {
		if d := v.blocks[ref]; d != nil {
			damage = append(damage, broken(d.Invariant, "%s: %s", what, d.Detail))
		}
	}
	return damage
}

// manifest checks a manifest and decodes it.
func (v *verifier) manifest(what string, ref blocks.Ref, body any) []Damage {
	if damage := v.check(what, ref); damage != nil {
		return damage
	}
	if err := v.file.Manifest(ref, body); v.damaged(err) {
		return []Damage{broken(invariantHashes, "%s: %v", what, err)}
	}
	return nil
}

// lists decodes a root, its catalog and its history, as far as they are intact.
func (v *verifier) lists(root blocks.Ref) (saved state.Saved, damage []Damage) {
	damage = v.manifest("the root, which lists all objects and checkpoints", root, &saved.Root)
	damage = append(damage, v.check("the list of the store's earlier states, which a push or pull needs", saved.Ancestry...)...)
	return saved, append(damage, v.listsUnder(&saved)...)
}

func (v *verifier) listsUnder(saved *state.Saved) []Damage {
	return append(loadIntact(v, "a list of datasets and arrays", &saved.Objects, saved.CatalogPages),
		loadIntact(v, "a list of checkpoints", &saved.History.List, saved.HistoryPages)...)
}

func loadIntact[K cmp.Ordered, T state.Keyed[K]](v *verifier, what string, list *state.List[K, T], pages blocks.Refs) (damage []Damage) {
	for _, ref := range pages {
		if bad := v.check(what, ref); bad != nil {
			damage = append(damage, bad...)
		} else if err := list.Load(v.file, ref); v.damaged(err) {
			damage = append(damage, broken(invariantHashes, "%s: %v", what, err))
		}
	}
	return damage
}

// state checks all that is under a root.
func (v *verifier) state(root blocks.Ref) *Report {
	all := v.file.Reach(root, nil)
	v.total += int64(all.Bytes())
	saved, damage := v.lists(root)
	report := &Report{Damage: append(damage, v.names(&saved)...)}
	v.audits = sync.OnceValue(func() map[blocks.Ref]error { return v.auditReservoirs(saved.Heads()) })
	go v.audits()
	defer v.audits()
	for o := range saved.Objects.All() {
		report.Damage = append(report.Damage, v.object(*o)...)
	}
	report.add(0, v.head(saved.Head))
	last := 0
	for e := range saved.History.All() {
		damage := slices.Concat(v.head(e.Head), v.blobs(e.Blobs))
		if e.ID <= last || e.ID > saved.LastCheckpoint {
			damage = append(damage, broken(invariantIDs, "its id follows %d, and the last given is %d", last, saved.LastCheckpoint))
		}
		if e.Parent >= e.ID {
			damage = append(damage, broken(invariantIDs, "it is older than its parent, %d", e.Parent))
		}
		if last = e.ID; len(damage) == 0 && e.Resumes() {
			report.Checkpoint = e.ID
		}
		report.add(e.ID, damage)
	}
	if len(report.Damage) == 0 { // a field that the checks above do not know may list more
		report.Damage = v.check("the store", all...)
	}
	report.Blocks, report.Bytes = len(v.blocks), int(v.done)
	return report
}

func (v *verifier) names(saved *state.Saved) (damage []Damage) {
	objects := saved.Objects.Flat()
	for i, o := range objects {
		if i > 0 && objects[i-1].Name >= o.Name {
			damage = append(damage, broken(invariantNames, "the name %q is repeated or out of order", o.Name))
		}
	}
	var head state.Head
	_ = v.file.Manifest(saved.Head, &head) // v.head reports it
	for _, r := range head.Reservoirs {
		if saved.Objects.Get(r.Name) != nil {
			damage = append(damage, broken(invariantNames, "a reservoir and another object are both named %q", r.Name))
		}
	}
	return damage
}

func (v *verifier) object(o state.Object) []Damage {
	return of(o.Kind, o.Name, v.once(o.Manifest, func() []Damage {
		switch o.Kind {
		case KindDataset:
			return v.dataset(o.Manifest)
		case KindArray:
			return v.array(o.Manifest)
		}
		return []Damage{broken(invariantNames, "there is no such kind")}
	}))
}

// disagree is the damage of a figure that is not what the data gives, or nil.
func disagree[T comparable](invariant int, what string, stated, found T) []Damage {
	if stated == found {
		return nil
	}
	return []Damage{broken(invariant, "%s is stated as %v, but is %v", what, stated, found)}
}
