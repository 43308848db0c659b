// The kernels, compiled for every architecture, as read-only data.
	.section .rodata
	.balign 16
	.globl pmpiaccel_kernels_fatbin
	.hidden pmpiaccel_kernels_fatbin
pmpiaccel_kernels_fatbin:
	.incbin "src/kernels/kernels.fatbin"

	.section .note.GNU-stack, "", %progbits
