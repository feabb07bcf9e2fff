package intarray

import "fmt"

// Form is a way of laying out a block. Every form stores values as offsets from
// a base, which is the block's least value.
type Form uint8

// The numbers from Dense to Padded are stored.
const (
	// Auto lets the encoder choose for each block.
	Auto Form = 0
	// Dense packs every value at one width, from 0 to 64 bits.
	Dense Form = 1
	// Sparse stores the commonest value once, or the commonest few in narrow codes, and lists the other rows.
	Sparse Form = 2
	// RunLength stores each run of equal values once.
	RunLength Form = 3
	// Segmented packs each stretch of rows at a width of its own.
	Segmented Form = 4
	// Patched packs values at a width that suits most, and keeps the outliers apart.
	Patched Form = 5
	// Delta stores the differences between neighbours in one of the forms above.
	Delta Form = 6
	// Padded leaves out the runs of one value, and stores the rows between in a form from Dense to Patched.
	Padded Form = 7
	// Mixed is what [Array.Form] reports when blocks differ in form.
	Mixed Form = 8
)

var formNames = [...]string{"auto", "dense", "sparse", "run-length", "segmented", "patched", "delta", "padded", "mixed"}

// String returns the form's name in lower case.
func (f Form) String() string {
	if int(f) < len(formNames) {
		return formNames[f]
	}
	return fmt.Sprintf("Form(%d)", uint8(f))
}
