/** The trainer, its parameter server, and the state that a checkpoint holds. */
package dev.corten.internal.training;
