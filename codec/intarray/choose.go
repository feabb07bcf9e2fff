package intarray

import (
	"cmp"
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
	// At most one row in outlierShare is an outlier of a Patched block, since those are slower to read at random.
	outlierShare = 4
	// Sparse codes are the slowest to read at random, so they have to be smaller by one part in listedMargin.
	listedMargin = 24
	// Escapes that carry bits are sized only if that might save one part in carryMargin.
	carryMargin = 128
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

// choose plans offsets in the given form, or else in the best of those that have no inner block.
func (e *encoder[L]) choose(offsets []L, width uint8, form Form) plan {
	dense := plan{shape{form: Dense, width: width}, packedSize(len(offsets), width)}
	switch {
	case form == RunLength:
		return e.planRuns(offsets, width)
	case form == Segmented:
		return e.planSegments(offsets, width)
	case width == 0 && form == Auto:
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
		patched := e.planPatched(offsets, sample, width)
		best := dense.or(e.planSegments(offsets, width)).or(patched).or(e.planSparse(offsets, sample, width, false))
		best = e.orSparseCodes(best, patched, offsets, sample)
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

// rises reports whether every row of a sample is below the next, as in a sorted list.
func rises[L lane](offsets []L) bool {
	for i := range stepSamples {
		if row := sampleRow(i, len(offsets)-1); row+1 == len(offsets) || offsets[row] >= offsets[row+1] {
			return false
		}
	}
	return true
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

func (e *encoder[L]) sizeSparse(offsets []L, width, low uint8, fill L) plan {
	n, outliers := len(offsets), markOutside(e.marks[:], offsets, fill, L(lowMask(low)))
	return plan{
		shape{form: Sparse, width: width, low: low, count: int32(outliers), fill: uint64(fill)},
		1 + uvarintSize(uint64(fill)) + uvarintSize(uint64(outliers)) + rowSetSize(n, outliers) + packedSize(outliers, width) + packedSize(n, low),
	}
}

// orSparseCodes improves on best where the common values take all codes of a narrow width, as 0 and 1 do,
// and so leave Patched none for an escape.
func (e *encoder[L]) orSparseCodes(best, patched plan, offsets, sample []L) plan {
	const widest = 6
	wider := cmp.Or(patched.low, patched.width)
	for low := max(wider, 2) - 1; low <= min(wider, widest) && low < patched.width; low++ {
		toBeat := best.size - best.size/listedMargin
		if packedSize(len(offsets), low) < toBeat && slices.Contains(sample, L(patched.fill+lowMask(low))) {
			if p := e.sizeSparse(offsets, patched.width, low, L(patched.fill)); p.size < toBeat {
				best = p
			}
		}
	}
	return best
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
		best = e.sizeSparse(offsets, width, 0, mode)
	}
	if (mode != 0 || best == noPlan) && slices.Contains(sample, 0) {
		best = best.or(e.sizeSparse(offsets, width, 0, 0))
	}
	return best
}

func countAbove[L lane](sample []L, limit L) int {
	var marks [widthSamples / 64]uint64
	return markOutside(marks[:], sample, 0, limit)
}

// stepsMayPay reports whether the steps vary little enough that Delta might beat a plan.
func stepsMayPay[L lane](offsets []L, best plan) bool {
	const tooSmallToGain = 32
	if best.size <= tooSmallToGain {
		return false
	}
	sample := sampleSteps(offsets)
	total := spreadBits(sample[:])
	if best.form == Dense || best.form == Patched {
		// No gain is likely if the steps vary more than the values, unless outliers take much of the plan.
		var values [stepSamples]L
		const outlierBits = 3
		if spread := spreadBits(takeSample(values[:], offsets)); len(offsets) > len(values) && total >= spread &&
			best.size*8*len(values) < (spread+outlierBits*len(values))*len(offsets) {
			return false
		}
		total += min(total/2, len(sample)*3/2) // two steps differ by a bit or so less than it takes to store one
	} else {
		total /= 3 // a rare step counts against both neighbours, and repeats cost next to nothing
	}
	return total*len(offsets) < best.toBeat()*8*len(sample)
}

// spreadBits returns the total length of the distances between neighbours.
func spreadBits[L lane](sample []L) (total int) {
	for i := 1; i < len(sample); i++ {
		total += bits.Len64(uint64(min(sample[i]-sample[i-1], sample[i-1]-sample[i])))
	}
	return total
}
