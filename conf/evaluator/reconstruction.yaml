task: reconstruction
