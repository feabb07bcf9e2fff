package sampler

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// defaultWindow is the size in chunks of a Window that gives none.
const defaultWindow = 32

// Window shuffles data far larger than memory. Each epoch it shuffles the chunks, cuts that
// sequence into windows, and shuffles all the rows of each window together. Every row comes once an
// epoch, and only two windows need to be in memory. Give Chunks or Samples; the default is 32 chunks.
type Window struct {
	Chunks  int `json:"chunks,omitempty"`  // at most this many chunks a window
	Samples int `json:"samples,omitempty"` // at most this many samples a window, but at least one chunk
}

func (Window) kind() string { return "window" }

func (o Window) bind(data Data, k random.Key) (plan, error) {
	if o.Chunks < 0 || o.Samples < 0 || o.Chunks > 0 && o.Samples > 0 {
		return plan{}, errs.Invalidf("the window is %d chunks and %d samples; give one positive size, or none for the default", o.Chunks, o.Samples)
	}
	all, err := data.Chunks()
	if err != nil {
		return plan{}, err
	}
	w := &windowWalker{size: o, root: k, window: -1}
	rows := 0
	for i, chunk := range all {
		if chunk.First != rows || chunk.Rows < 0 {
			return plan{}, fmt.Errorf("chunk %d has %d rows from row %d, and should start at %d", i, chunk.Rows, chunk.First, rows)
		}
		rows += chunk.Rows
		if chunk.Rows > 0 {
			w.chunks = append(w.chunks, chunk)
		}
	}
	if rows != data.Len() {
		return plan{}, fmt.Errorf("the chunks hold %d rows, and the data has %d", rows, data.Len())
	}
	return plan{walker: w, length: rows}, nil
}

type windowWalker struct {
	size   Window
	chunks []Chunk
	root   random.Key

	// The current epoch.
	epoch     random.Key
	shuffled  []int // chunk numbers
	starts    []int // the offset of each shuffled chunk, then the epoch's length
	cuts      []int // each window's first shuffled chunk, then the number of chunks
	announced int   // the window that readAhead last saw, or -1

	// The current window. Place p in it lies in run guide[p>>shift], or in one soon after.
	window int // -1 for none
	runs   []windowRun
	guide  []int32
	shift  uint
}

// A windowRun maps the places of a window that are below end to rows, by adding delta.
type windowRun struct{ end, delta int }

func (w *windowWalker) enter(epoch int) (int, error) {
	n := len(w.chunks)
	w.epoch, w.window, w.announced = w.root.Child(epoch), -1, -1
	w.shuffled, w.starts = resize(w.shuffled, n), resize(w.starts, n+1)
	count(w.shuffled, 0)
	permute(w.shuffled, n, w.epoch.Child(0))
	for i, chunk := range w.shuffled {
		w.starts[i+1] = w.starts[i] + w.chunks[chunk].Rows
	}
	w.cutWindows()
	return w.starts[n], nil
}

func (w *windowWalker) cutWindows() {
	n := len(w.chunks)
	w.cuts = append(w.cuts[:0], 0)
	if w.size.Samples == 0 {
		// Windows of equal size, so that the last is mixed as well as the others.
		windows := (n-1)/cmp.Or(w.size.Chunks, defaultWindow) + 1
		for i := range windows {
			_, end := Shard{Rank: i, World: windows}.share(n)
			w.cuts = append(w.cuts, end)
		}
		return
	}
	samples := 0
	for i, chunk := range w.shuffled {
		samples += w.chunks[chunk].Samples
		if samples > w.size.Samples && i > 0 {
			w.cuts, samples = append(w.cuts, i), w.chunks[chunk].Samples
		}
	}
	w.cuts = append(w.cuts, n)
}

// bounds returns the offsets at which the current window starts and ends.
func (w *windowWalker) bounds() (start, end int) {
	return w.starts[w.cuts[w.window]], w.starts[w.cuts[w.window+1]]
}

// moveTo makes the window that holds offset the current one.
func (w *windowWalker) moveTo(offset int) {
	if w.window >= 0 {
		if start, end := w.bounds(); start <= offset && offset < end {
			return
		}
	}
	following, _ := slices.BinarySearchFunc(w.cuts, offset+1, func(cut, offset int) int { return cmp.Compare(w.starts[cut], offset) })
	w.window = following - 1
	start, end := w.bounds()
	w.runs = w.runs[:0]
	for i := w.cuts[w.window]; i < w.cuts[w.window+1]; i++ {
		w.runs = append(w.runs, windowRun{end: w.starts[i+1] - start, delta: w.chunks[w.shuffled[i]].First - (w.starts[i] - start)})
	}
	// With 16 or more entries a chunk, few places need a second look.
	w.shift = uint(bits.Len(uint((end - start) / (32 * len(w.runs)))))
	w.guide = resize(w.guide, (end-start-1)>>w.shift+1)
	var run int32
	for i := range w.guide {
		for i<<w.shift >= w.runs[run].end {
			run++
		}
		w.guide[i] = run
	}
}

func (w *windowWalker) fill(dst []int, offset int) error {
	for len(dst) > 0 {
		w.moveTo(offset)
		start, end := w.bounds()
		places := dst[:min(len(dst), end-offset)]
		count(places, offset-start)
		permute(places, end-start, w.epoch.Child(1+w.window))
		runs, guide, shift := w.runs, w.guide, w.shift&63
		for i, place := range places {
			run := guide[place>>shift]
			for place >= runs[run].end {
				run++
			}
			places[i] = place + runs[run].delta
		}
		dst, offset = dst[len(places):], offset+len(places)
	}
	return nil
}

func (w *windowWalker) readAhead(dst *Ahead) {
	if w.window < 0 || w.window == w.announced {
		return
	}
	dst.Moved = true
	if w.announced < 0 || w.window != w.announced+1 {
		dst.Now = w.appendChunks(dst.Now, w.window)
	}
	if w.window+2 < len(w.cuts) {
		dst.Soon = w.appendChunks(dst.Soon, w.window+1)
	}
	w.announced = w.window
}

func (w *windowWalker) appendChunks(dst []Chunk, window int) []Chunk {
	for _, chunk := range w.shuffled[w.cuts[window]:w.cuts[window+1]] {
		dst = append(dst, w.chunks[chunk])
	}
	return dst
}
