package audit

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// A Checker checks the blocks and objects of a file, each once. Its methods return the damage
// that they find. Any other failure is kept in err, after which their results mean nothing.
type Checker struct {
	Ctx         context.Context
	Path        string
	File        *blocks.File
	ReadSources bool // the files of datasets in place
	Err         error

	progress    blocks.Progress
	done, total int64

	blocks  map[blocks.Ref]*Damage // nil if intact
	objects map[blocks.Ref][]Damage
	Leaves  []Damage // to the pages that blocks start in
	Workers []Worker
}

// A Worker is the scratch space of one goroutine.
type Worker struct {
	Batch    batch.Batch
	Unsigned []uint32
	Signed   []int32
	_        cpu.CacheLinePad
}

// inParallel calls work for each number below n, on all cores.
func (v *Checker) inParallel(n int, work func(worker, i int)) {
	var next atomic.Int64
	loop := func(worker int) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			work(worker, i)
		}
	}
	var others sync.WaitGroup
	for worker := 1; worker < min(len(v.Workers), n); worker++ {
		others.Go(func() { loop(worker) })
	}
	loop(0)
	others.Wait()
}

// NewChecker returns a checker, which the caller must close.
func NewChecker(ctx context.Context, path string, file *blocks.File, progress blocks.Progress) *Checker {
	return &Checker{
		Ctx: ctx, Path: path, File: file, progress: progress,
		blocks: map[blocks.Ref]*Damage{}, objects: map[blocks.Ref][]Damage{},
		Workers: make([]Worker, min(runtime.GOMAXPROCS(0), 8)),
	}
}

// Close gives back the workers' memory.
func (v *Checker) Close() {
	for i := range v.Workers {
		v.Workers[i].Batch.Release()
	}
}

// Fail keeps an error, unless an earlier one is kept.
func (v *Checker) Fail(err error) { v.Err = cmp.Or(v.Err, err) }

// Damaged reports whether err is damage, and keeps it if it is another failure.
func (v *Checker) Damaged(err error) bool {
	if err != nil && !errors.Is(err, errs.ErrCorrupt) {
		v.Fail(err)
		return false
	}
	return err != nil
}

// Once returns the damage of the object with this manifest, which check finds the first time.
func (v *Checker) Once(ref blocks.Ref, check func() []Damage) []Damage {
	damage, ok := v.objects[ref]
	if !ok && !ref.IsZero() && v.Err == nil {
		damage = check()
		v.objects[ref] = damage
	}
	return damage
}

// WaveSize is how many bytes of blocks are checked while the next are read from the disk.
const WaveSize = 16 << 20

// Sweep checks the hashes of blocks, on all cores. Just before each it
// calls inspect, if set, which may return only a failure. Around each wave of blocks it calls around, if set.
func (v *Checker) Sweep(refs blocks.Refs, inspect func(worker, i int) error, around func(from, to int, wave func())) {
	end := func(from int) int {
		for size := 0; from < len(refs) && size < WaveSize; from++ {
			size += max(int(refs[from].Size), 64<<10)
		}
		return from
	}
	var ahead sync.WaitGroup
	defer ahead.Wait()
	v.File.PreloadIfCold(refs[:end(0)]...)
	for from, to := 0, end(0); from < len(refs) && v.Err == nil; from, to = to, end(to) {
		ahead.Wait()
		if to < len(refs) {
			ahead.Go(func() { v.File.PreloadIfCold(refs[to:end(to)]...) })
		}
		wave := func() { v.wave(refs, from, to, inspect) }
		if around == nil {
			wave()
		} else {
			around(from, to, wave)
		}
	}
}

func (v *Checker) wave(refs blocks.Refs, from, to int, inspect func(worker, i int) error) {
	results := make([]struct{ hash, leaf, inspection error }, to-from)
	v.inParallel(len(results), func(worker, i int) {
		r := &results[i]
		if inspect != nil { // first, since a check of records hides the wait for memory and the hash does not
			r.inspection = inspect(worker, from+i)
		}
		r.leaf, r.hash = v.File.CheckLoaded(refs[from+i])
	})
	for i, r := range results {
		v.Err = cmp.Or(v.Err, r.inspection, v.Ctx.Err())
		ref := refs[from+i]
		if _, known := v.blocks[ref]; known {
			continue
		}
		v.blocks[ref], v.done = nil, v.done+int64(ref.Size)
		switch {
		case v.Damaged(r.hash) && v.File.Has(ref):
			v.blocks[ref] = new(Broken(InvariantHashes, "%v", r.hash))
		case r.hash != nil:
			v.blocks[ref] = new(Broken(InvariantPresence, "%v", r.hash))
		case v.Damaged(r.leaf):
			v.Leaves = append(v.Leaves, Broken(InvariantPages, "%v", r.leaf))
		}
	}
	if v.progress != nil {
		v.progress(v.done, max(v.done, v.total))
	}
}

// CheckBlocks returns the damage to some blocks, and says what they hold.
func (v *Checker) CheckBlocks(what string, refs ...blocks.Ref) (damage []Damage) {
	v.Sweep(slices.DeleteFunc(slices.Clone(refs), func(ref blocks.Ref) bool {
		_, known := v.blocks[ref]
		return known || ref.IsZero()
	}), nil, nil)
	for _, ref := range refs {
		if d := v.blocks[ref]; d != nil {
			damage = append(damage, Broken(d.Invariant, "%s: %s", what, d.Detail))
		}
	}
	return damage
}

// CheckManifest checks a manifest and decodes it.
func (v *Checker) CheckManifest(what string, ref blocks.Ref, body any) []Damage {
	if damage := v.CheckBlocks(what, ref); damage != nil {
		return damage
	}
	if err := v.File.Manifest(ref, body); v.Damaged(err) {
		return []Damage{Broken(InvariantHashes, "%s: %v", what, err)}
	}
	return nil
}

// Disagree is the damage of a figure that is not what the data gives, or nil.
func Disagree[T comparable](invariant int, what string, stated, found T) []Damage {
	if stated == found {
		return nil
	}
	return []Damage{Broken(invariant, "%s is stated as %v, but is %v", what, stated, found)}
}

// IsDamaged reports whether a block has failed a check.
func (v *Checker) IsDamaged(ref blocks.Ref) bool { return v.blocks[ref] != nil }

// Checked reports whether a block's hash has been checked.
func (v *Checker) Checked(ref blocks.Ref) bool {
	_, known := v.blocks[ref]
	return known
}

// Condemn notes damage in a block whose hash is right.
func (v *Checker) Condemn(ref blocks.Ref, damage Damage) {
	v.blocks[ref] = cmp.Or(v.blocks[ref], &damage)
}

// Expect adds to the bytes that progress is out of.
func (v *Checker) Expect(bytes int) { v.total += int64(bytes) }

// Totals counts what was checked.
func (v *Checker) Totals() (count, bytes int) { return len(v.blocks), int(v.done) }
