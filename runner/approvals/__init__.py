"""What an approval says to the owner, and what of it may be kept."""
