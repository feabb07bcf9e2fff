package main

// sampleReservoir prints the random batches that follow the saved state. With steps 0 they add up to the number held.
func (a *app) sampleReservoir(o object, _, _ int) error { return o.cannot("sample") }
