package loader

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/sampler"
)

func TestTablesLeaveASpecAndReturn(t *testing.T) {
	rows, weights, classes := batch.Span(nil, 3, 30), make([]float64, 27), map[string]float64{}
	for i := range weights {
		weights[i], classes[strconv.Itoa(i)] = float64(i)/3, float64(i)/7
	}
	for _, order := range []sampler.Order{
		sampler.Shuffle{},
		sampler.List{Rows: rows[:maxInline]},
		sampler.List{Rows: rows},
		sampler.Weighted{Classes: classes, Balanced: true},
		sampler.Chain{sampler.List{Rows: rows}, sampler.Shuffle{}, sampler.Weighted{Rows: weights, Distinct: true}},
	} {
		spec := sampler.Spec{Order: order, Batch: 2}
		small, tables := detachTables(spec)
		require.NotContains(t, small.String(), "#", "a long table prints as its hash")
		encoded, err := encodeTables(tables)
		require.NoError(t, err)
		whole, err := attachTables(small, encoded)
		require.NoError(t, err)
		require.Equal(t, spec, whole)
	}
}
