package intarray

import (
	"math"
	"math/bits"
	"slices"
)

// Forms are compared by their exact sizes. Samples only suggest which fills and widths to
// size, and whether differences are worth sizing at all.
const (
	sortedSamples = 24
	widthSamples  = 192
	stepSamples   = 64

	// Dense is the fastest to read, so another form has to be smaller by one part in denseMargin.
	denseMargin = 32
	// At most one row in outlierShare is an outlier of a Patched block, since each slows decoding.
	outlierShare = 8
)

// plan is a shape with its exact size, less the header fields that all forms have.
type plan struct {
	shape
	size int
}

var noPlan = plan{size: math.MaxInt}

// toBeat returns the size that another plan must get under.
func (p plan) toBeat() int {
	if p.form == Dense {
		return p.size - p.size/denseMargin
	}
	return p.size
}

func (p plan) or(other plan) plan {
	if other.size < p.toBeat() {
		return other
	}
	return p
}

func uvarintSize(v uint64) int { return (bits.Len64(v|1) + 6) / 7 }

// choose plans offsets in the given form, or else in the best form other than Delta.
func (e *encoder[L]) choose(offsets []L, width uint8, form Form) plan {
	dense := plan{shape{form: Dense, width: width}, packedSize(len(offsets), width)}
	switch {
	case form == RunLength:
		return e.planRuns(offsets, width)
	case form == Segmented:
		return e.planSegments(offsets, width)
	case form == Delta || width == 0 && !isPlain(form):
		return dense
	}
	var buf [widthSamples]L
	sample := takeSample(buf[:min(widthSamples, max(sortedSamples, len(offsets)/32))], offsets)
	slices.Sort(sample[:min(sortedSamples, len(sample))])
	switch form {
	case Sparse:
		return e.planSparse(offsets, sample, width, true)
	case Patched:
		return e.planPatched(offsets, sample, width)
	default:
		best := dense.or(e.planSegments(offsets, width)).or(e.planPatched(offsets, sample, width)).
			or(e.planSparse(offsets, sample, width, false))
		if runsMayPay(offsets, width, best.size) {
			best = best.or(e.planRuns(offsets, width))
		}
		return best
	}
}

// sampleRow steps by the golden ratio, which spreads evenly and follows no period in the data.
func sampleRow(i, n int) int {
	const goldenRatio = 0x9e3779b9
	return int(uint64(uint32(i+1)*goldenRatio) * uint64(n) >> 32)
}

func takeSample[L lane](sample, values []L) []L {
	if len(values) <= len(sample) {
		return sample[:copy(sample, values)]
	}
	for i := range sample {
		sample[i] = values[sampleRow(i, len(values))]
	}
	return sample
}

// sampleSteps samples the differences between neighbours.
func sampleSteps[L lane](values []L) (steps [stepSamples]L) {
	for i := range min(stepSamples, (len(values)-1)*stepSamples) {
		row := sampleRow(i, len(values)-1)
		steps[i] = values[row+1] - values[row]
	}
	return steps
}

// runsMayPay reports whether neighbours are so often equal that RunLength might take under size bytes.
func runsMayPay[L lane](offsets []L, width uint8, size int) bool {
	const samplingError = stepSamples / 8
	steps := sampleSteps(offsets)
	changes := max(0, countAbove(steps[:], 0)-samplingError)
	return len(offsets)*changes*(int(width)+1) < size*8*stepSamples
}

func (e *encoder[L]) planRuns(offsets []L, width uint8) plan {
	steps := e.scratch[:len(offsets)]
	differences(steps, offsets)
	changes := markOutside(e.marks[:], steps, 0, 0)
	return plan{
		shape{form: RunLength, width: width, count: int32(changes)},
		uvarintSize(uint64(changes)) + rowSetSize(len(steps), changes) + packedSize(changes+1, width),
	}
}

func (e *encoder[L]) planSegments(offsets []L, width uint8) plan {
	best := noPlan
	widths := segmentWidths(e.widths[:], offsets)
	for shift := uint8(minSegmentShift); shift <= maxSegmentShift; shift++ {
		last, total := len(widths)-1, 0
		for _, w := range widths[:last] {
			total += int(w)
		}
		size := 1 + 2*(len(widths)+1) + total<<(shift-3) + packedSize(len(offsets)-last<<shift, widths[last])
		best = best.or(plan{shape{form: Segmented, width: width, shift: shift}, size})
		widths = mergePairs(widths)
	}
	return best
}

// mergePairs turns the widths of segments into those of segments twice as long, in place.
func mergePairs(widths []uint8) []uint8 {
	half := (len(widths) + 1) / 2
	for i := range half {
		widths[i] = max(widths[2*i], widths[min(2*i+1, len(widths)-1)])
	}
	return widths[:half]
}

func patchedSize(n, outliers int, width, low uint8) int {
	return uvarintSize(uint64(outliers)) + rowSetSize(n, outliers) + packedSize(outliers, width-low) + packedSize(n, low)
}

func (e *encoder[L]) sizePatched(offsets []L, s shape) plan {
	s.fill = min(s.fill, lowMask(s.width)-lowMask(s.low))
	outliers := markOutside(e.marks[:], offsets, L(s.fill), L(lowMask(s.low)))
	s.count = int32(outliers)
	size := uvarintSize(s.fill) + patchedSize(len(offsets), outliers, s.width, s.low)
	if s.form == Patched {
		if size++; outliers > len(offsets)/outlierShare {
			return noPlan
		}
	}
	return plan{s, size}
}

// planSparse tries the sample's commonest value as the fill, and the block's least.
func (e *encoder[L]) planSparse(offsets, sample []L, width uint8, forced bool) plan {
	sorted := sample[:min(sortedSamples, len(sample))]
	mode, longest := sorted[0], 1
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-longest] {
			mode, longest = sorted[i], longest+1
		}
	}
	best := noPlan
	if longest > 1 || forced {
		best = e.sizePatched(offsets, shape{form: Sparse, width: width, fill: uint64(mode)})
	}
	if (mode != 0 || best == noPlan) && slices.Contains(sample, 0) {
		best = best.or(e.sizePatched(offsets, shape{form: Sparse, width: width}))
	}
	return best
}

// planPatched starts at the width that suits the sample, and moves while the size falls.
func (e *encoder[L]) planPatched(offsets, sample []L, width uint8) plan {
	s := shape{form: Patched, width: width, low: width}
	best := plan{s, 2 + patchedSize(len(offsets), 0, width, width)}
	if width < 2 {
		return best
	}
	var estimate int
	s.low, estimate = guessLowWidth(sample, 0, len(offsets), width)
	if floor := bulkFloor(sample); floor > 0 {
		if low, size := guessLowWidth(sample, floor, len(offsets), width); size < estimate {
			s.low, s.fill = low, uint64(floor)
		}
	}
	if far := L(lowMask(width - 1)); s.low == width && countAbove(sample, far) > 2*len(sample)/outlierShare {
		return best // even one bit less would leave too many outliers
	}
	guess := min(s.low, width-1)
	found := noPlan
	for s.low = guess; s.low < width; s.low++ {
		p := e.sizePatched(offsets, s)
		if found != noPlan && p.size >= found.size {
			break
		}
		found = p
	}
	for s.low = guess - 1; s.low > 0 && found.low == s.low+1; s.low-- {
		found = found.or(e.sizePatched(offsets, s))
	}
	return best.or(found)
}

func countAbove[L lane](sample []L, limit L) int {
	var marks [widthSamples / 64]uint64
	return markOutside(marks[:], sample, 0, limit)
}

// bulkFloor returns the least value of the sample that is not far below its quartiles.
func bulkFloor[L lane](sample []L) L {
	sorted := sample[:min(sortedSamples, len(sample))]
	lower, upper := sorted[len(sorted)/4], sorted[len(sorted)*3/4]
	fence := lower
	for range 3 {
		fence -= min(fence, upper-lower+1)
	}
	floor := lower - fence
	for _, v := range sample {
		floor = min(floor, v-fence) // values below the fence wrap, and lose
	}
	return fence + floor
}

// guessLowWidth returns the low width, from 1 up, that is best if n rows are like the sample.
func guessLowWidth[L lane](sample []L, fill L, n int, width uint8) (low uint8, size int) {
	var lengths [65]int
	for _, v := range sample {
		lengths[min(bits.Len64(uint64(v-fill)), int(width))]++
	}
	low, size = width, packedSize(n, width)
	for w, outliers := width-1, 0; w > 0; w-- {
		if outliers += lengths[w+1]; outliers > len(sample)/outlierShare {
			break
		}
		if lengths[w] == 0 && w > 1 {
			continue // a narrower width has no more outliers
		}
		if s := patchedSize(n, outliers*n/len(sample), width, w); s < size {
			low, size = w, s
		}
	}
	return low, size
}

// stepsMayPay reports whether the steps vary little enough that Delta might beat a plan.
func stepsMayPay[L lane](offsets []L, best plan) bool {
	const tooSmallToGain = 32
	if best.size <= tooSmallToGain {
		return false
	}
	sample := sampleSteps(offsets)
	total := 0
	for i := 1; i < len(sample); i++ {
		total += bits.Len64(uint64(min(sample[i]-sample[i-1], sample[i-1]-sample[i])))
	}
	if best.form == Dense || best.form == Patched {
		total += min(total/2, len(sample)*3/2) // two steps differ by a bit or so less than it takes to store one
	} else {
		total /= 3 // a rare step counts against both neighbours, and repeats cost next to nothing
	}
	return total*len(offsets) < best.size*8*len(sample)
}
