//go:build !linux

package config

func shield() {}
