//go:build !heavy

package limits

const scale = 1
