package intarray

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChoiceOfForm(t *testing.T) {
	r := seeded(1)
	rarely := func(oneIn, rare, common int) int {
		if r.IntN(oneIn) == 0 {
			return rare
		}
		return common
	}
	sum := 0
	for name, c := range map[string]struct {
		value   func(i int) int
		form    Form
		maxBits float64
	}{
		"constant":            {func(int) int { return -7 }, Dense, 0.02},
		"uniform with a base": {func(int) int { return 1e12 + r.IntN(32) }, Dense, 5.02},
		"mostly zero":         {func(int) int { return rarely(100, r.IntN(256), 0) }, Sparse, 0.2},
		"mostly 40":           {func(int) int { return rarely(100, r.IntN(256), 40) }, Sparse, 0.2},
		"runs":                {func(i int) int { return i / 500 * 7919 % 1000 }, RunLength, 0.07},
		"widths by stretch":   {func(i int) int { return r.IntN(4 << (i / 256 % 2 * 16)) }, Segmented, 10.1},
		"high outliers":       {func(int) int { return rarely(100, r.IntN(1e9), r.IntN(15)) }, Patched, 4.5},
		"low outliers":        {func(int) int { return rarely(100, -1e9, r.IntN(15)) }, Patched, 4.5},
		"no code to spare":    {func(int) int { return rarely(100, r.IntN(1e9), r.IntN(16)) }, Sparse, 4.5},
		"flags and sentinels": {func(int) int { return rarely(1000, -100, r.IntN(2)) }, Sparse, 1.1},
		"padded on the right": {func(i int) int { return (1 + r.IntN(4095)) * (1 - min(i%512/200, 1)) }, Padded, 4.8},
		"padded on the left":  {func(i int) int { return max(r.IntN(4095), 4095*(1-min(i%77/50, 1))) }, Padded, 4.7},
		"row numbers":         {func(i int) int { return i }, Delta, 0.02},
		"timestamps":          {func(int) int { sum += 1e9 + r.IntN(256); return sum }, Delta, 8.8},
		"lists that restart":  {func(i int) int { return i%1000*100 + r.IntN(8) }, Delta, 4.8},
	} {
		r = seeded(1)
		a := Encode(generate(2*blockRows, c.value))
		require.Equal(t, c.form, a.Form(), name)
		require.LessOrEqual(t, float64(8*a.Size())/float64(a.Len()), c.maxBits, name)
	}
	mixed := Encode(generate(2*blockRows, func(i int) int { return min(i, blockRows) }))
	require.Equal(t, Mixed, mixed.Form())
}

func TestPlansKnowTheirSize(t *testing.T) {
	e := new(encoder[uint32])
	for seed := range uint64(60) {
		r := seeded(seed)
		offsets := randomColumn[uint32](r, 1+r.IntN(3000))
		p := e.choose(offsets, 32, allForms[seed%6])
		require.Len(t, e.appendPlain(nil, offsets, p.shape, 0), headerBytes(p.shape, 0)+p.size, "seed %d", seed)
	}
}

func TestChoiceIsCloseToTheBestForm(t *testing.T) {
	for seed := range uint64(300) {
		r := seeded(seed)
		values := randomColumn[int64](r, 1+r.IntN(3000))
		size := Encode(values).Size()
		for form := range Padded { // which, when forced on data without padding, may gain by mixing two forms
			best := EncodeAs(values, form).Size()
			require.LessOrEqual(t, size, best+best/20+32, "seed %d, %s", seed, form)
		}
	}
}

// Each floor is the smallest of ML.NET's four forms.
func TestSizeAgainstMLNET(t *testing.T) {
	every := func(period, v int) func(int) int {
		return func(i int) int { return v * ((i + period - 1) % period / (period - 1)) }
	}
	for i, c := range []struct {
		n, floor int
		value    func(i int) int
	}{
		{1000, 12, func(int) int { return 0 }},
		{1000, 165, func(i int) int { return i % 2 }},
		{1000, 991, func(i int) int { return i % 200 }},
		{1000, 1189, func(i int) int { return i }},
		{1000, 40, func(int) int { return 7 }},
		{10_000, 232, every(100, 9)},
		{10_000, 1289, every(10, 1)},
		{10_000, 112, func(i int) int { return i / 500 }},
		{10_000, 4857, func(i int) int { return max(0, i-5000) % 256 }},
		{1000, 4016, func(i int) int { return i * 5000 }},
	} {
		require.LessOrEqual(t, Encode(generate(c.n, c.value)).Size(), c.floor*105/100+128, "case %d", i)
	}
}

// ML.NET's segmented form takes 40 bits for each stretch of tokens or padding, and the tokens at their width.
func TestPaddedMatricesAgainstMLNET(t *testing.T) {
	r := seeded(1)
	for _, length := range []int{32, 77, 512, 3000, 40_000} {
		var values []int
		bits := 0
		for len(values) < 100_000 {
			n := 1 + r.IntN(length-1)
			values = append(append(values, generate(n, func(int) int { return r.IntN(1 << 15) })...), make([]int, length-n)...)
			bits += 80 + 15*n
		}
		a := Encode(values)
		require.LessOrEqual(t, a.Size(), bits/8*101/100+128, "length %d", length)
		checkReads(t, values, Auto, 1)
	}
}
