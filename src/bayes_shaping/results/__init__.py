"""What a job leaves behind: files, pictures and W&B runs."""
