package intarray

import "fmt"

// Form is a way of laying out a block. Every form stores values as offsets from
// a base, which is the block's least value.
type Form uint8

// The numbers from Dense to Delta are stored.
const (
	// Auto lets the encoder choose for each block.
	Auto Form = 0
	// Dense packs every value at one width, from 0 to 64 bits.
	Dense Form = 1
	// Sparse stores the commonest value once and lists the rows that differ.
	Sparse Form = 2
	// RunLength stores each run of equal values once.
	RunLength Form = 3
	// Segmented packs each stretch of rows at a width of its own.
	Segmented Form = 4
	// Patched packs values at a width that suits most, and lists the outliers' other bits.
	Patched Form = 5
	// Delta stores the differences between neighbours in one of the forms above.
	Delta Form = 6
	// Mixed is what [Array.Form] reports when blocks differ in form.
	Mixed Form = 7
)

var formNames = [...]string{"auto", "dense", "sparse", "run-length", "segmented", "patched", "delta", "mixed"}

// String returns the form's name in lower case.
func (f Form) String() string {
	if int(f) < len(formNames) {
		return formNames[f]
	}
	return fmt.Sprintf("Form(%d)", uint8(f))
}
