/** Hugging Face models. With this artifact on the class path, {@code Model.load} reads them. */
package dev.corten.models;
