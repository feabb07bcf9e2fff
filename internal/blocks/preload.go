package blocks

import (
	"cmp"
	"os"
	"slices"
)

// maxPreloadGap is the most bytes between two blocks that are read rather than skipped.
const maxPreloadGap = 64 << 10

// FitsMemory reports whether the page cache can be expected to hold this many bytes.
func FitsMemory(size int) bool { return size <= 16<<20 || size <= memory()/3*2 }

// Preload brings blocks into the system's cache, and returns when they are there. On long runs it is
// twice as fast as WillNeed, since plain reads get large pages. A failure is left for the real read to report.
func (f *File) Preload(refs ...Ref) {
	type extent struct{ from, to int }
	extents := make([]extent, 0, len(refs))
	f.mu.Lock()
	for _, ref := range refs {
		if e := f.table[ref]; e != nil && e.data != nil {
			extents = append(extents, extent{e.offset(), e.offset() + len(e.data)})
		}
	}
	f.mu.Unlock()
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.from, b.from) })
	for i := 0; i < len(extents); {
		run := extents[i]
		for i++; i < len(extents) && extents[i].from <= run.to+maxPreloadGap; i++ {
			run.to = extents[i].to
		}
		if !readToNowhere(f.file, run.from, run.to) {
			readAndDiscard(f.file, run.from, run.to)
		}
	}
}

// PreloadIfCold is Preload, unless a sample of the blocks shows them to be in the cache already.
func (f *File) PreloadIfCold(refs ...Ref) {
	const samples = 16
	for i := 0; i < len(refs); i += len(refs)/samples + 1 {
		if a, ok := f.locate(refs[i]); ok && !isCached(f.file, a.offset()+int(a.ref.Size)-1) {
			f.Preload(refs...)
			return
		}
	}
}

func readAndDiscard(file *os.File, from, to int) {
	buf := Buffer(1 << 20)
	defer buf.Release()
	for ; from < to; from += len(buf.Data()) {
		if _, err := file.ReadAt(buf.Data()[:min(len(buf.Data()), to-from)], int64(from)); err != nil {
			return
		}
	}
}
