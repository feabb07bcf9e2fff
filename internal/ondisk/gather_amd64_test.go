//go:build !purego

package ondisk

import "testing"

func TestRecordsWithoutAVX512(t *testing.T) {
	if !wideCopy {
		t.Skip("the other tests run without it here")
	}
	wideCopy = false
	defer func() { wideCopy = true }()
	TestRecordsOfEverySizeRoundTrip(t)
	TestNoFlippedBitYieldsAWrongRecord(t)
}
