package state

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/ondisk"
)

func TestAPartHasTheIDThatTheFirstReleaseGaveIt(t *testing.T) {
	pulled := Branch{ID: 99, Commits: 4}
	full := Partial{
		Within: 7, Objects: []string{"a", "é\"b"}, Checkpoints: []int{3, 12}, Choice: "latest", NoRun: true,
		Head: ondisk.Hash{1, 0xab}, LeftHead: ondisk.Hash{15: 2}, Spare: 12,
	}
	require.Equal(t, uint64(0xe8028b2a82819881), new(Partial).Hash(pulled))
	require.Equal(t, uint64(0x7d716a64d3d92e6f), full.Hash(pulled))
}
