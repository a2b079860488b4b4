"""What reading real hardware needs: byte streams, IIO, and the sample clock."""
