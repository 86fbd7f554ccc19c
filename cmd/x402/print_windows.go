package main

import (
	"os"

	"golang.org/x/sys/windows"
)

// understandsColour turns on the console's handling of escape codes, which older ones lack.
func understandsColour(f *os.File) bool {
	var mode uint32
	console := windows.Handle(f.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
