//go:build !linux

package blocks

import "os"

func readHugePages(*os.File, int, int) bool { return false }

func readToNowhere(*os.File, int, int) bool { return false }

func isCached(*os.File, int) bool { return false }
