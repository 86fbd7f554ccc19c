//go:build !windows

package main

import "os"

func understandsColour(*os.File) bool { return true }
