package migrations

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

func TestStepsEndAtCurrent(t *testing.T) { require.Len(t, Steps(), Current) }

func TestInterruptionAtEveryStep(t *testing.T) {
	errInterrupted := errors.New("interrupted")
	for cut := range 3 {
		var ran []int
		var steps []Step
		for i := range 3 {
			steps = append(steps, func(Tx) error { ran = append(ran, i); return nil })
		}
		stored, budget := 0, cut
		commit := func(step Step, version int) error {
			if budget == 0 {
				return errInterrupted
			}
			budget--
			stored = version
			return step(nil)
		}
		require.ErrorIs(t, Apply(steps, stored, commit), errInterrupted)
		require.Equal(t, cut, stored)
		budget = 3
		require.NoError(t, Apply(steps, stored, commit))
		require.Equal(t, []int{0, 1, 2}, ran)
		require.Equal(t, 3, stored)
	}
}

func TestNewerVersionIsToldFromDamage(t *testing.T) {
	value := EncodeVersion(Newest + 1)
	_, err := Version(value)
	require.ErrorIs(t, err, errs.ErrVersion)
	value[ondisk.HeaderSize]++
	_, err = Version(value)
	require.ErrorIs(t, err, errs.ErrCorrupt)
}
